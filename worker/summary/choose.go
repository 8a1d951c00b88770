package summary

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"ringside/formats/pyspy"
	"ringside/wire"
	"ringside/worker/proc"
)

func (w *Watcher) chosenProbes() []*probe { return choose(slices.Collect(maps.Values(w.probes))) }

// choose picks at most one probe for each world rank. Launchers, data loaders and other helpers get none.
func choose(probes []*probe) (chosen []*probe) {
	probes = slices.DeleteFunc(probes, func(p *probe) bool { return !p.mayBeRank() })
	byRank := map[int][]*probe{}
	for _, p := range probes {
		if !slices.ContainsFunc(probes, p.isReplacedBy) {
			byRank[p.state.WorldRank] = append(byRank[p.state.WorldRank], p)
		}
	}
	for _, claimants := range byRank {
		if p := chooseAmong(claimants); p != nil {
			chosen = append(chosen, p)
		}
	}
	return chosen
}

func (p *probe) mayBeRank() bool {
	if !p.works() || p.state.WorldRank < 0 {
		return false
	}
	isLauncher := len(p.state.Frames) > 0 && !pyspy.FromFrames(p.state.Frames).Trains()
	return p.state.Trains || p.state.Expected && !isLauncher
}

// lastAlive is the time from the machine's boot to the probe's last report.
func (p *probe) lastAlive() time.Duration {
	return time.Duration(p.state.Uptime * float64(time.Second))
}

// end is when the process ended, by the same clock. For a live one it is the end of time.
func (p *probe) end() time.Duration {
	if p.liveness != wire.Gone {
		return math.MaxInt64
	}
	return p.lastAlive()
}

// isReplacedBy reports whether the process has ended and its command has started another since, as torchrun does for a restart and a batch script for its next step.
// The new one may have another world rank.
func (p *probe) isReplacedBy(other *probe) bool {
	if p == other || p.liveness != wire.Gone {
		return false
	}
	if p.state.Trains && !other.state.Trains && other.liveness == wire.Gone {
		return false // The command has run some tool after its training.
	}
	sameCommand := p.state.StartedBy == nil || other.state.StartedBy == nil || *p.state.StartedBy == *other.state.StartedBy
	laterStep := p.task != nil && other.task != nil && other.task.Step > p.task.Step
	// A helper may start in the last second of its rank, after that one's last report.
	return (sameCommand || laterStep) && startedAfter(other.state.Start, p.lastAlive()) && !slices.Contains(other.ancestors, p.id)
}

func startedAfter(start uint64, uptime time.Duration) bool {
	return time.Duration(start+1)*proc.Tick > uptime
}

// chooseAmong picks from processes that have the same world rank. It returns nil if nothing tells which is the rank.
func chooseAmong(claimants []*probe) *probe {
	trainers := slices.DeleteFunc(slices.Clone(claimants), func(p *probe) bool { return !p.state.Trains })
	if len(trainers) > 0 {
		return slices.MaxFunc(trainers, func(a, b *probe) int {
			return cmp.Or(
				cmp.Compare(min(a.state.WorldSize, 1), min(b.state.WorldSize, 1)), // One that has joined a group wins.
				cmp.Compare(a.end(), b.end()),
				cmp.Compare(b.state.Start, a.state.Start),
				cmp.Compare(a.name, b.name))
		})
	}
	// Before it has joined, the rank is the process from which the others descend.
	oldest := slices.MinFunc(claimants, func(a, b *probe) int { return cmp.Compare(a.state.Start, b.state.Start) })
	for _, p := range claimants {
		if p != oldest && p.liveness != wire.Gone && !slices.Contains(p.ancestors, oldest.id) {
			return nil
		}
	}
	return oldest
}
