package live

import (
	"context"
	"slices"
	"time"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict/ranks"
	"ringside/wire"
)

const (
	// currentFor is the age up to which the stacks of a run that hangs count as those of now.
	currentFor = 3 * time.Second
	// Later requests join an ask for a while. That is longer in a large run, since each ask sends every node its assignment.
	sharedFor        = time.Second
	sharedForPerNode = 2 * time.Millisecond
)

// Stacks gives where every rank of a run stands now, or last stood. It waits a few seconds for the nodes, and lists
// the ranks of those that do not answer as missing.
func (l *Ranks) Stacks(ctx context.Context, run *store.Run) (spec.Stacks, error) {
	attempt, err := l.probedAttempt(ctx, run)
	if err != nil {
		return spec.Stacks{}, err
	}
	v, err := l.view(ctx, attempt)
	if err != nil {
		return spec.Stacks{}, err
	}
	// Ranks that only paused have stacks in their summaries too, and may have gone on since.
	current := run.HangWarning() != nil && v.hasFreshStacks()
	if attempt.EndedAt == nil && !current {
		v, err = l.askForStacks(ctx, attempt, run.Spec.Nodes)
		if err != nil {
			return spec.Stacks{}, err
		}
	}
	stacks := ranks.Fold(v.snapshot, worldSize(v.snapshot, &run.Spec))
	switch {
	case len(stacks.Stacks) > 0:
		return stacks, nil
	case attempt.EndedAt != nil:
		return stacks, unavailable("run %d is %s, and its ranks left no stacks", run.ID, run.State)
	case slices.ContainsFunc(v.summaries, func(node store.Summary) bool { return node.Active && !mayAnswer(node) }):
		return stacks, unavailable("run %d has given no stack, and some of its workers are not connected or too old for the probe; see `ringside nodes`", run.ID)
	}
	return stacks, unavailable("run %d has given no stack: none of its processes is seen to train yet. "+
		"That takes PyTorch or, for other frameworks, py-spy on the workers' PATH", run.ID)
}

// worldSize goes by the ranks, since a launcher may start more or fewer than the run has slots.
func worldSize(snapshot ranks.Snapshot, s *spec.Spec) int {
	size := 0
	for i := range snapshot.Ranks {
		size = max(size, snapshot.Ranks[i].WorldSize)
	}
	if size == 0 {
		return s.Ranks()
	}
	return min(size, spec.MaxRanks)
}

// askForStacks returns a view without the stacks that are out of date.
func (l *Ranks) askForStacks(ctx context.Context, attempt *store.Attempt, nodes int) (*view, error) {
	asked, err := l.joinOrAsk(ctx, attempt, sharedFor+time.Duration(nodes)*sharedForPerNode)
	if err != nil {
		return nil, err
	}
	answered := func(node store.Summary) bool { return node.Summary.StacksAsked >= asked }
	v, err := l.await(ctx, attempt, l.patience, func(v *view) bool {
		return !slices.ContainsFunc(v.summaries, func(node store.Summary) bool { return mayAnswer(node) && !answered(node) })
	})
	if err != nil {
		return nil, err
	}
	isLate := func(node store.Summary) bool { return node.Active && node.Sent && !answered(node) }
	if attempt.EndedAt != nil || !slices.ContainsFunc(v.summaries, isLate) {
		return v, nil
	}
	summaries := slices.Clone(v.summaries)
	for i := range summaries {
		if isLate(summaries[i]) {
			summaries[i].Summary.Stacks = nil
		}
	}
	return newView(summaries, false), nil
}

// joinOrAsk returns the number of an ask that is recent. That number is the time at which it was made.
func (l *Ranks) joinOrAsk(ctx context.Context, attempt *store.Attempt, recent time.Duration) (asked int64, err error) {
	isRecent := func(asks store.Asks, now store.Time) bool { return store.Time(asks.Stacks).Add(recent) > now }
	if isRecent(attempt.Asks, l.store.Now()) {
		return attempt.Asks.Stacks, nil
	}
	err = l.store.Write(ctx, func(tx *store.Tx) error {
		stored, err := tx.Attempt(attempt.ID)
		if err != nil {
			return err
		}
		if isRecent(stored.Asks, tx.Now) {
			asked = stored.Asks.Stacks
			return nil
		}
		asked = int64(tx.Now)
		stored.Asks.Stacks = asked
		return tx.SaveAsks(stored)
	})
	return asked, err
}

func mayAnswer(node store.Summary) bool {
	return node.Active && node.Connected && node.Revision >= wire.RevisionProbe
}

func (v *view) hasFreshStacks() bool {
	return !slices.ContainsFunc(v.summaries, func(node store.Summary) bool { return node.Active && !hasFreshStacks(node) })
}

// hasFreshStacks reports whether a node's summary is recent, and has the stack of each of its ranks.
func hasFreshStacks(node store.Summary) bool {
	lacksStack := slices.ContainsFunc(node.Summary.Ranks, func(rank wire.RankReport) bool { return rank.Stack == 0 })
	return len(node.Summary.Ranks) > 0 && !lacksStack && node.Age < currentFor
}
