// Package hang follows who waits for whom, to the rank that waits for nobody.
package hang

import (
	"slices"
	"time"

	"ringside/spec"
	"ringside/verdict/ranks"
	"ringside/wire"
)

const (
	// leastPatience leaves 8 s for the probe, the worker and the server to give a warning within 15 s.
	leastPatience = 7 * time.Second
	// patientSteps is the patience of a run with long steps, in steps.
	patientSteps = 3
	// leastFinalWait tells a wait that ended an attempt from one that the end merely interrupted.
	leastFinalWait = 2 * time.Second
	// leastStandstill is how long a rank must stand still before its activity is worth showing.
	leastStandstill = 3 * time.Second
)

// Verdict is a hang or a collective mismatch.
type Verdict struct {
	Cause spec.Cause
	// Waited is how long ranks have waited.
	Waited time.Duration
}

// Judge returns nil unless ranks have waited for at least patience. Of a final snapshot, it says what they were waiting for at the end.
//
// A mismatch in a final snapshot can always be trusted: ranks made different calls in one collective. A hang means that
// ranks had waited for 2 s or more, or that their calls failed after one rank ended normally. There is none if any script
// ended in an error of its own. But a rank that a signal killed, or that left by os._exit, looks like one that was frozen
// until the end. So trust a final hang only if the attempt's first failure was a timeout, a stall or the loss of a peer.
func Judge(snapshot ranks.Snapshot, patience time.Duration) *Verdict {
	if snapshot.Final {
		return judgeEnd(newGraph(snapshot), max(patience, leastFinalWait))
	}
	if !slices.ContainsFunc(snapshot.Ranks, func(r ranks.Rank) bool { return seconds(r.StillSeconds) >= patience }) {
		return nil
	}
	g := newGraph(snapshot)
	waiters := g.liveWaiters(patience)
	if len(waiters) == 0 {
		return nil
	}
	if found := g.findMismatch(); found != nil {
		return &Verdict{Cause: *found, Waited: longestWait(waiters)}
	}
	return g.explain(waiters, patience/2)
}

// liveWaiters lists the ranks that still report, and have waited for at least patience.
func (g *graph) liveWaiters(patience time.Duration) []*rank {
	return g.filter(func(r *rank) bool { return r.waits() && r.Liveness == wire.Reporting && r.waited() >= patience })
}

func judgeEnd(g *graph, patience time.Duration) *Verdict {
	if found := g.findMismatch(); found != nil {
		return &Verdict{Cause: *found, Waited: longestWait(g.ranks)}
	}
	if slices.ContainsFunc(g.ranks, func(r *rank) bool { return r.Ending == wire.EndedInError }) {
		return nil
	}
	waiters := g.filter(func(r *rank) bool { return r.waits() && r.waited() >= patience })
	if len(waiters) > 0 {
		return g.explain(waiters, longestWait(waiters)/2)
	}
	return g.explainEarlyEnd()
}

// explain says what the waiters wait for. A rank holds them up only if it has stood still for the time given.
func (g *graph) explain(waiters []*rank, standstill time.Duration) *Verdict {
	cause := g.causeOf(g.follow(waiters), standstill)
	if cause == nil {
		return nil
	}
	return &Verdict{Cause: *cause, Waited: longestWait(waiters)}
}

func (g *graph) causeOf(t *trail, standstill time.Duration) *spec.Cause {
	awaitsRoots := len(t.roots) > 0
	t.roots = slices.DeleteFunc(t.roots, func(r *rank) bool {
		if r.Sampled && !g.final { // A rank that moves may well be in one line at two samples.
			return !g.hasEnded(r) && r.still() < 2*standstill
		}
		return !g.hasEnded(r) && r.still() < standstill
	})
	switch {
	case awaitsRoots && len(t.roots) == 0:
		return nil // Those that the others wait for are making progress.
	case g.duplicated:
		return g.duplicateRanks()
	case !t.complete():
		return g.unreported(t)
	case len(t.roots) > 0 && t.culprit() == nil:
		return g.severalAbsent(t.roots)
	case t.culprit() != nil:
		return g.heldUpBy(t.culprit())
	}
	return g.deadlock(t)
}

// explainEarlyEnd covers gloo, where ranks do not wait for one that has ended: their calls fail at once.
func (g *graph) explainEarlyEnd() *Verdict {
	failed := g.filter(func(r *rank) bool { return r.Ending == wire.EndedInCall && r.call != nil })
	ended := slices.DeleteFunc(g.follow(failed).roots, func(r *rank) bool { return r.Ending != wire.EndedNormally })
	if len(ended) != 1 || g.duplicated {
		return nil
	}
	return &Verdict{Cause: *g.endedEarly(ended[0], len(failed)), Waited: longestWait(failed)}
}

func longestWait(waiters []*rank) time.Duration {
	var longest time.Duration
	for _, r := range waiters {
		longest = max(longest, r.waited())
	}
	return longest
}

// Patience is how long ranks may wait before that is worth a warning: 7 s, or three typical steps if that is longer.
func Patience(snapshot ranks.Snapshot) time.Duration {
	var steps []time.Duration
	for i := range snapshot.Ranks {
		if pace := snapshot.Ranks[i].Pace; pace != nil {
			steps = append(steps, seconds(pace.StepTime))
		}
	}
	if len(steps) == 0 {
		return leastPatience
	}
	slices.Sort(steps)
	return max(leastPatience, patientSteps*steps[len(steps)/2])
}

// Activity is what a rank does, for [spec.RankTime]. It is empty for one that moves.
func Activity(r *ranks.Rank) string {
	switch liveness := livenessOf(r); {
	case liveness == wire.Gone || liveness == wire.Stopped:
		return string(liveness)
	case seconds(r.StillSeconds) < leastStandstill:
		return ""
	case liveness == wire.Spinning || liveness == wire.Silent:
		return string(liveness)
	case r.Waiting || slices.ContainsFunc(r.Groups, func(g wire.GroupPosition) bool { return len(g.Calls) > 0 }):
		return "waiting"
	}
	return "busy"
}

// seconds converts a time that a rank reported. It is 0 for a NaN, and at most a year.
func seconds(reported float32) time.Duration {
	const year = 365 * 24 * 60 * 60
	if reported > 0 {
		return time.Duration(float64(min(reported, year)) * float64(time.Second))
	}
	return 0
}
