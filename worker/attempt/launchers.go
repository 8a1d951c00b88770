package attempt

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"ringside/internal/torchrun"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/proc"
)

// watchLaunchers looks among the ranks' descendants for a torchrun that does not fit the run, until it
// finds one or ctx ends. Checking the spec is not enough, because a shell script may start one.
func (a *Allocation) watchLaunchers(ctx context.Context) {
	for pause := 250 * time.Millisecond; ; pause = min(pause*3/2, 15*time.Second) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		want := a.current()
		if want == nil {
			continue
		}
		if want.Spec.BuiltIn() || launched(want) == 1 {
			return
		}
		ranks := a.runningRanks(want)
		family, _ := proc.Family(func(p proc.Process) bool { // the next turn tries again
			_, is := ranks[p.ID]
			return is
		})
		for _, p := range family {
			if flags, is := torchrun.Parse(p.Arguments()); is && a.judgeTorchrun(want, p, flags) {
				return
			}
		}
	}
}

// launched is how many times the attempt starts the spec's command to train.
func launched(want *wire.Allocation) int {
	return want.Spec.Processes() - want.Spec.Nodes*want.Spec.ReadersPerNode
}

// runningRanks maps the allocation's live processes to their ids. It leaves out exec sessions.
func (a *Allocation) runningRanks(want *wire.Allocation) map[proc.ID]int {
	a.mu.Lock()
	defer a.mu.Unlock()
	ranks := map[proc.ID]int{}
	for _, p := range a.state.Processes {
		if p.Exit == nil && p.ID < want.Spec.Processes() {
			ranks[p.Identity] = p.ID
		}
	}
	return ranks
}

// judgeTorchrun fails or warns of a torchrun that does not fit the run, and reports whether it did.
func (a *Allocation) judgeTorchrun(want *wire.Allocation, p proc.Process, flags torchrun.Flags) bool {
	nodes, err := strconv.Atoi(p.Variable("PET_NNODES"))
	if err != nil {
		nodes = 1
	}
	least, most := flags.NodeRange(nodes)
	switch {
	case flags.Hangs(nodes):
		a.fail(&spec.Cause{Code: spec.CauseBadInput,
			Evidence: fmt.Sprintf("the command starts torchrun --standalone, which waits for %d nodes at an address that only its own can reach", least),
			Advice:   "Remove --standalone. Under launch: per_node, torchrun needs no flags."})
	case most > 0 && most < launched(want):
		a.warn(spec.Cause{Code: spec.CauseSeparateCopies,
			Evidence: fmt.Sprintf("the command is started %d times, and starts a torchrun for %s, so separate copies of the job train side by side",
				launched(want), spec.Count(most, "node")),
			Advice: "Set launch: per_node, and remove --standalone and --nnodes from torchrun's command line."})
	default:
		return false
	}
	return true
}
