package lifecycle

import (
	"context"
	"time"
)

// JudgeOnly does all of a judgement but its commit, which it returns.
func (m *Manager) JudgeOnly(ctx context.Context, attemptID string) (commit func() error, err error) {
	j, err := m.gather(ctx, attemptID)
	if err != nil {
		return nil, err
	}
	if err := j.storeLastOutput(ctx); err != nil {
		return nil, err
	}
	if err := j.judge(ctx); err != nil {
		return nil, err
	}
	return func() error { return j.writeIfUnchanged(ctx, j.commit) }, nil
}

// RankWatch returns a function that does one round of [Manager.WatchRanks], for all attempts, whatever their last one cost.
// That returns the pause before the next round.
func (m *Manager) RankWatch() (round func(context.Context) time.Duration) {
	w := &watcher{manager: m}
	return func(ctx context.Context) time.Duration {
		w.round(ctx)
		for _, attempt := range w.attempts {
			attempt.due = m.Clock.Now()
		}
		return w.pause()
	}
}

var RestAfter = restAfter
