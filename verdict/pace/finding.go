package pace

import (
	"fmt"

	"ringside/spec"
	"ringside/verdict/ranks"
)

// sink is where a slow rank's extra time goes.
type sink int

const (
	sinkComputing sink = iota
	sinkData
	sinkCPU
)

var explanations = [...]struct{ evidence, advice string }{
	sinkComputing: {"computing", "Look at that node's telemetry for throttling or other load, and run `ringside diagnose`. `ringside profile` shows which operations are slow."},
	sinkData:      {"waiting for data", "Check that rank's shard of the data, its loader's workers, and the node's path to the storage."},
	sinkCPU:       {"waiting for a free CPU", "Look for other load on that node, or for more threads and loader workers than it has cores."},
}

// finding is a rank that the others wait for, or several on one node.
type finding struct {
	// slow has the slowest first.
	slow []*ranks.Rank
	// work is the slowest's median over so many steps, and usualWork what it is compared with. Both are in seconds.
	steps           int
	work, usualWork float64
	// isOwnPast says that usualWork is that of its own first steps, and not of its peers.
	isOwnPast bool
	// lost is the seconds by which it lengthens a step.
	lost float64
	sink sink
}

func (f *finding) excess() float64 { return f.work - f.usualWork }

func (f *finding) cause() *spec.Cause {
	slowest := f.slow[0]
	cause := &spec.Cause{Code: spec.CauseStraggler, Node: slowest.Node, Step: new(slowest.Step), Advice: explanations[f.sink].advice}
	who := fmt.Sprintf("%d ranks on %s, the slowest of which works", len(f.slow), slowest.Node)
	if len(f.slow) == 1 {
		slowest.Blame(cause)
		who = fmt.Sprintf("rank %d, which works", slowest.WorldRank)
	}
	usual := "a typical rank works"
	if f.isOwnPast {
		usual = "at first it worked"
	}
	cost := f.lost / max(stepping(slowest), f.work)
	cause.Evidence = fmt.Sprintf("the others wait for %s %s a step where %s %s, over %d steps. That costs the run about %.0f%% of its time. The extra time goes to %s",
		who, duration(f.work), usual, duration(f.usualWork), f.steps, 100*cost, explanations[f.sink].evidence)
	return cause
}

func duration(seconds float64) string {
	switch {
	case seconds < 0.01:
		return fmt.Sprintf("%.1f ms", 1e3*seconds)
	case seconds < 1:
		return fmt.Sprintf("%.0f ms", 1e3*seconds)
	}
	return fmt.Sprintf("%.2f s", seconds)
}
