package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"ringside/internal/testcluster"
	"ringside/spec"
)

func TestAMetricCheckSeesEveryRank(t *testing.T) {
	t.Parallel()
	const (
		// value gives rank 3 a loss of 5, and the others one of 1.
		prelude = `value() { [ $1 = 3 ] && echo 5 || echo 1; }; record() { echo "$1" >>$RINGSIDE_METRICS; }; ranks="$((2*NODE_RANK+1)) $((2*NODE_RANK))"; `
		onRank3 = "false 5 at step 1 on rank 3"
	)
	cases := []struct{ what, launch, script, want string }{
		{"printed", "per_rank", `echo "step 1 loss $(value $RANK)"`, onRank3},
		{"with no newline", "per_rank", `printf "step 1 loss $(value $RANK)"`, onRank3},
		{"recorded", "per_rank", `record "{\"step\": 1, \"loss\": $(value $RANK)}"`, onRank3},
		{"by two sources", "per_rank", `echo "step 1 loss $(value $RANK)"; [ $RANK != 0 ] || record '{"step": 1, "loss": 1}'`, onRank3},
		{"by the better source", "per_rank", `echo "step 1 loss 9"; record '{"step": 2, "loss": 1}'`, "true 1 at step 2 on rank 0, the worst of 4 ranks"},
		{"on several", "per_rank", `echo "step 1 loss $((RANK+1))"`, "false 4 at step 1 on rank 3; 2 of the 4 ranks that report it fail"},
		{"only on the last", "per_rank", `[ $RANK != 3 ] || echo "step 1 loss 1"`, "true 1 at step 1 on rank 3"},
		{"in the last epoch", "per_rank", `for v in 1 5; do for s in 1 2; do record "{\"step\": $s, \"loss\": $v}"; done; done`, "false 5 at step 4"},
		{"in an unreadable line", "per_rank", `record '{"step": 1, "loss": 1}'; [ $RANK != 3 ] || record '{"step": 2, "loss": nan}'`,
			"false nothing to measure: rank 3's last loss may be in output that was dropped or unreadable"},
		{"labelled", "per_node", `for r in $ranks; do echo "[rank$r]: step 1 loss $(value $r)"; done`, onRank3},
		{"logged", "per_node", `for r in $ranks; do
			echo "{\"source\": \"wandb\", \"world_rank\": $r, \"step\": 1, \"values\": {\"train/loss\": $(value $r)}}" >>$RINGSIDE_PROBE_LOGGED; done`, onRank3},
		{"unlabelled", "per_node", `for r in $ranks; do echo "step 1 loss $(value $r)"; done`, "false 5 at step 1 on process 1"},
		{"one rank after another", "per_node", `for r in $ranks; do for s in 1 2; do record "{\"step\": $s, \"loss\": $(value $r)}"; done; done`,
			"false 5 at step 2 on process 1, if its 2 values"},
		{"under a leader", "leader", `for r in 0 3 1 2; do echo "[1,$r]<stdout>:step 1 loss $(value $r)"; done`, onRank3},
	}
	testcluster.OnEachDatabase(t, testcluster.Options{}, func(t *testing.T, c *testcluster.Cluster) {
		for _, test := range cases {
			script, _ := json.Marshal(prelude + test.script)
			run := c.Submit("{kind: command, nodes: 2, ranks_per_node: 2, launch: %s, command: %s, expect: [metric: {name: loss, max: 2}]}", test.launch, script)
			run = c.AwaitRun(run, "has ended", func(run spec.Run) bool { return run.State.Ended() })
			if len(run.Checks) != 1 {
				t.Fatalf("%s: got no check, and the cause %+v", test.what, run.Cause)
			}
			if got := fmt.Sprint(run.Checks[0].Passed, " ", run.Checks[0].Detail); !strings.HasPrefix(got, test.want) {
				t.Errorf("%s: got %q, want %q", test.what, got, test.want)
			}
		}
	})
}

func TestPostedMetricsAreCheckedLikeAnyOthers(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{}, func(t *testing.T, c *testcluster.Cluster) {
		post := func(run spec.Run, name string, rank *int, value float64) {
			series := spec.Series{Name: name, Rank: rank, Points: []spec.Point{{Step: 7, Value: spec.Float(value)}}}
			testcluster.Must(0, c.Client.PostMetrics(c.Context(), run.ID, series))(t)
		}
		run := c.AwaitState(c.Submit("{kind: command, nodes: 2, on_nonfinite: fail, command: 'sleep 1000'}"), spec.Running)
		post(run, "train/loss", new(1), math.NaN())
		run = c.Finish(run, spec.Failed)
		if run.Cause.Code != spec.CauseNonfiniteLoss || *run.Cause.Step != 7 {
			t.Errorf("got the cause %+v, want a NaN at step 7", run.Cause)
		}
		wantWorldRank(t, run.Cause, 1)

		wait, open := latch(c.Machine, "posted")
		run = c.Submit("{kind: command, nodes: 2, command: '%s', expect: [metric: {name: a, min: 100}, metric: {name: b, min: 100}]}", wait)
		post(run, "a", nil, 200)
		post(run, "a", new(1), 5)
		post(run, "b", nil, 5)
		post(run, "b", nil, 200)
		open()
		checks := c.Finish(run, spec.Failed).Checks
		for i, want := range []string{"5 at step 7 on rank 1", "5 at step 7"} {
			if checks[i].Passed || checks[i].Detail != want {
				t.Errorf("got %+v, want a failure with %q", checks[i], want)
			}
		}
	})
}
