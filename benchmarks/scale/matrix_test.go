package scale

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ringside/internal/simfleet"
	"ringside/internal/testcluster"
	"ringside/internal/testenv/testdb"
	"ringside/spec"
)

const largestMatrix = `{kind: command, command: train, device: cuda, matrix: {
  A: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9], B: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9], C: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9], D: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}}`

// BenchmarkMatrix submits the largest matrix to four GPU nodes, lets it wait, and cancels it. All along, another user times trivial runs on a real worker.
func BenchmarkMatrix(b *testing.B) {
	for _, engine := range []string{"sqlite", "postgres"} {
		b.Run(engine, func(b *testing.B) {
			options := testcluster.Options{Workers: -1}
			if engine == "postgres" {
				options.Database = testdb.DurableServer(b).NewDatabase(b)
			}
			c := testcluster.Start(b, options)
			c.StartWorker("spare")
			simfleet.Start(c, 4)
			token := testcluster.Must(c.Client.CreateToken(b.Context(), spec.Identity{Name: "sweeper", Role: spec.RoleMember}))(b).Token
			rest := func() { time.Sleep(3 * time.Second) }

			reportBeside(b, c, "before", rest)
			accept := reportBeside(b, c, "accepting", func() { call(c, token, http.MethodPost, "/groups", largestMatrix, http.StatusCreated) })
			reportBeside(b, c, "waiting", rest)
			cancel := reportBeside(b, c, "cancelling", func() { call(c, token, http.MethodPost, "/groups/1/cancel?runs=false", "", http.StatusOK) })
			reportBeside(b, c, "after", rest)
			tooLarge := strings.Replace(largestMatrix, "A:", "E: [0, 1], A:", 1)
			refuse := timed(func() { call(c, token, http.MethodPost, "/groups", tooLarge, http.StatusUnprocessableEntity) })

			if counts := testcluster.Must(c.Client.GroupSummary(b.Context(), "1"))(b).Counts; counts.Cancelled+counts.Running != spec.MaxGroupRuns {
				b.Errorf("the group has %+v", counts)
			}
			b.ReportMetric(accept.Seconds(), "s-to-accept")
			b.ReportMetric(cancel.Seconds(), "s-to-cancel")
			b.ReportMetric(refuse.Seconds(), "s-to-refuse")
			b.ReportMetric(peakMB(c.Server), "MB-peak")
		})
	}
}

// reportBeside reports the times of trivial runs that go one after another during some work, and returns how long that took.
func reportBeside(b *testing.B, c *testcluster.Cluster, phase string, work func()) time.Duration {
	working, done := context.WithCancel(b.Context())
	defer done()
	var times []time.Duration
	var submitting sync.WaitGroup
	submitting.Go(func() {
		for len(times) == 0 || working.Err() == nil {
			times = append(times, timed(func() { runTrivial(c) }))
		}
	})
	took := timed(work)
	done()
	submitting.Wait()
	b.ReportMetric(percentile(times, 50), "ms-other-run-"+phase)
	b.ReportMetric(slices.Max(times).Seconds()*1000, "ms-worst-"+phase)
	return took
}

func runTrivial(c *testcluster.Cluster) {
	trivial := spec.Spec{Kind: spec.KindCommand, Command: spec.Command{Script: "true"}, Hosts: []string{"spare"}}
	run, err := c.Client.Submit(c.T.Context(), trivial)
	if err == nil {
		run, err = c.Client.Wait(c.T.Context(), run.ID)
	}
	if err != nil || run.State != spec.Succeeded {
		c.T.Errorf("a trivial run is %s: %v", run.State, err)
	}
}
