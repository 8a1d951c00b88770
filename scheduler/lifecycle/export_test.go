package lifecycle

import "context"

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
