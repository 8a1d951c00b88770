package summary

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/proc"
)

const maxFrames = 100

// rank is a world rank, as its probe or py-spy last saw it.
type rank struct {
	wire.RankReport
	process proc.ID
	frames  []spec.StackFrame
	// seenAt is when frames was read.
	seenAt time.Time
	// lastAlive is the time since the machine's boot at which it was last known to run.
	lastAlive time.Duration
	// framesAreFinal says that frames is where the process was, if it has ended since.
	framesAreFinal bool
}

// end marks a rank whose process has ended.
func (r *rank) end() {
	r.Liveness = wire.Gone
	r.StackIsOld = !r.framesAreFinal
}

// summarize gives each distinct stack once, for the ranks whose stacks the server needs.
func (w *Watcher) summarize(ranks []rank) wire.NodeSummary {
	summary := wire.NodeSummary{StacksAsked: w.asks.answer()}
	if len(w.off) > 0 {
		summary.Off = maps.Clone(w.off)
	}
	slices.SortFunc(ranks, func(a, b rank) int { return cmp.Compare(a.WorldRank, b.WorldRank) })
	for _, r := range ranks {
		report := r.RankReport
		report.Profile = w.traces.progress(report.Profile)
		standsStill := report.Liveness != wire.Reporting || report.StillSeconds >= float32(stillForStack.Seconds())
		if len(r.frames) > 0 && (standsStill || summary.StacksAsked > 0) {
			report.Stack = addStack(&summary, r.frames[:min(len(r.frames), maxFrames)])
		}
		summary.Ranks = append(summary.Ranks, report)
	}
	return summary
}

// addStack returns the stack's place in the summary, from 1.
func addStack(summary *wire.NodeSummary, frames []spec.StackFrame) int {
	if i := slices.IndexFunc(summary.Stacks, func(known []spec.StackFrame) bool { return slices.Equal(known, frames) }); i >= 0 {
		return i + 1
	}
	summary.Stacks = append(summary.Stacks, frames)
	return len(summary.Stacks)
}

// processNumber is the value of [wire.RankReport.Process] for a rank that descends from the process of that number.
func processNumber(want *wire.Allocation, number *int) *int {
	if number == nil {
		return nil
	}
	isTrainer := func(p wire.Process) bool {
		return p.ID == *number && (p.Role == wire.RoleTrainer || p.Role == wire.RoleTask)
	}
	if !slices.ContainsFunc(want.Processes, isTrainer) {
		return nil
	}
	return number
}

// taskOf is nil unless the process of that number is one of srun's tasks.
func taskOf(want *wire.Allocation, number *int) *wire.Task {
	for _, p := range want.Processes {
		if number != nil && p.ID == *number {
			return p.Task
		}
	}
	return nil
}
