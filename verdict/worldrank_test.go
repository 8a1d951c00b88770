package verdict

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"ringside/spec"
	"ringside/wire"
)

var (
	perNode = &spec.Spec{Kind: spec.KindCommand, Launch: spec.LaunchPerNode, Nodes: 2}
	leader  = &spec.Spec{Kind: spec.KindCommand, Launch: spec.LaunchLeader, Nodes: 2}
)

// names words all that a cause names.
func names(cause *spec.Cause) string {
	number := func(n *int) any {
		if n == nil {
			return "none"
		}
		return *n
	}
	return fmt.Sprintf("process %v, world rank %v, node %q", number(cause.Rank), number(cause.WorldRank), cause.Node)
}

func TestACauseNamesTheWorldRankThatTheOutputSinglesOut(t *testing.T) {
	const (
		oom     = "RuntimeError: CUDA out of memory."
		reset   = "RuntimeError: Connection reset by peer"
		timeout = "Watchdog caught collective operation timeout"
	)
	for name, c := range map[string]struct {
		spec          *spec.Spec
		logs          []string
		names, reason string
	}{
		"one rank of a node": {
			perNode, []string{"[rank0]: " + reset, "[rank3]: " + oom},
			`process 1, world rank 3, node "node-1"`, "cuda-oom on rank 3 (node-1)",
		},
		"all ranks of a node": {
			perNode, []string{"[rank0]: " + reset, "[rank2]: " + oom + "\n[rank3]: " + oom},
			`process 1, world rank none, node "node-1"`, "cuda-oom on process 1 (node-1)",
		},
		"ranks of several nodes": {
			perNode, []string{"[rank0]: " + oom, "[rank3]: " + oom},
			`process none, world rank none, node ""`, "cuda-oom: ",
		},
		"a rank that only waited": {
			perNode, []string{"[rank0]: " + reset, "[rank3]: " + timeout},
			`process none, world rank none, node ""`, "collective-timeout: rank 3 gave up waiting",
		},
		"a leader's log": {
			leader, []string{"[1,3]<stderr>:" + oom},
			`process 0, world rank 3, node ""`, "cuda-oom on rank 3: ",
		},
		"a process that is the rank": {
			perRank, []string{reset, "[rank0]: " + oom},
			`process 1, world rank 1, node "node-1"`, "cuda-oom on rank 1 (node-1)",
		},
	} {
		var endings []Ending
		for i, log := range c.logs {
			exit := &wire.Exit{Code: 1, At: time.Unix(int64(i), 0)}
			endings = append(endings, Ending{Rank: i, Node: fmt.Sprint("node-", i), Exit: exit, Logged: logged(log)})
		}
		cause := FirstCause(c.spec, nil, endings)
		if got := names(cause); got != c.names {
			t.Errorf("%s: got %s, want %s", name, got, c.names)
		}
		if got := Summarise(cause); !strings.HasPrefix(got, c.reason) {
			t.Errorf("%s: got the reason %q, want it to start with %q", name, got, c.reason)
		}
	}
}

func TestANaNIsBlamedOnTheRankThatHadItFirst(t *testing.T) {
	nan := func(process, worldRank int, step int64) spec.Cause {
		return spec.Cause{Code: spec.CauseNonfiniteLoss, Rank: &process, WorldRank: &worldRank, Node: fmt.Sprint("node-", process), Step: &step}
	}
	for name, c := range map[string]struct {
		second spec.Cause
		want   string
	}{
		"the same report":             {nan(1, 3, 5), `process 1, world rank 3, node "node-1"`},
		"a later step":                {nan(0, 0, 6), `process 1, world rank 3, node "node-1"`},
		"an earlier step":             {nan(0, 1, 4), `process 0, world rank 1, node "node-0"`},
		"the same step on that node":  {nan(1, 2, 5), `process 1, world rank none, node "node-1"`},
		"the same step on other node": {nan(0, 0, 5), `process none, world rank none, node ""`},
	} {
		first := nan(1, 3, 5)
		before := names(&first)
		changed := Revise(&first, c.second, perNode)
		if got := names(&first); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
		if want := c.want != before; changed != want {
			t.Errorf("%s: got changed %v, want %v", name, changed, want)
		}
	}
}
