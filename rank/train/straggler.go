package train

import (
	"context"
	"fmt"
	"time"

	"ringside/spec"
	"ringside/verdict/pace"
	"ringside/wire"
)

// stragglerWindow is the steps between two comparisons of the ranks.
const stragglerWindow = 20

// paceWatch tracks how long the ranks' own work takes, apart from waiting for others.
type paceWatch struct {
	least   time.Duration // the minimum in this window, which a brief hiccup does not raise
	suspect *int          // the last window's straggler
	warned  bool
}

// watchPace warns of a rank that the others wait for in every step of two windows in a row.
func (t *trainer) watchPace(ctx context.Context, rec record) error {
	p := &t.pace
	if work := rec.took - rec.waited; p.least == 0 || work < p.least {
		p.least = work
	}
	if t.step%stragglerWindow != 0 || t.ranks() == 1 || p.warned {
		return nil
	}
	words, err := t.gatherWords(ctx, uint64(p.least))
	if err != nil {
		return err
	}
	work := make([]time.Duration, len(words))
	for rank, word := range words {
		work[rank] = time.Duration(word)
	}
	rank, typical, found := pace.Straggler(work)
	*p = paceWatch{warned: found && p.suspect != nil && *p.suspect == rank}
	if found {
		p.suspect = &rank
	}
	if !p.warned || t.Job.Rank != 0 {
		return nil
	}
	return t.Emit(wire.Event{Warning: &spec.Cause{Code: spec.CauseStraggler, Rank: &rank, Step: new(int64(t.step)),
		Evidence: fmt.Sprintf("the others wait for rank %d, whose own work takes %.1f ms a step where theirs takes %.1f", rank, 1e3*work[rank].Seconds(), 1e3*typical.Seconds()),
		Advice:   "Look at that node's telemetry for throttling or other load, and run `ringside diagnose`."}})
}
