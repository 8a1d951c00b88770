package scheduler

import (
	"context"
	"fmt"
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
	"ringside/wire"
)

// Report takes a worker's account of its shares. Anything in it about a share
// that is not open on that node is ignored.
func (s *Scheduler) Report(ctx context.Context, node string, report wire.Report) error {
	if len(report.Shares) == 0 {
		return nil
	}
	return s.store.Write(ctx, func(tx *store.Tx) error {
		shares, err := tx.OpenShares(node)
		if err != nil {
			return err
		}
		for _, share := range shares {
			i := slices.IndexFunc(report.Shares, func(s wire.ShareStatus) bool { return s.AttemptID == share.AttemptID })
			if i < 0 {
				continue
			}
			if err := reportShare(tx, share, report.Shares[i]); err != nil {
				return fmt.Errorf("attempt %s: %w", share.AttemptID, err)
			}
		}
		return nil
	})
}

func reportShare(tx *store.Tx, share store.Share, status wire.ShareStatus) error {
	if share.State == store.ShareLost {
		// Its attempt has been judged without it. Only the slots are left to settle.
		if status.Done {
			return tx.SetShareState(share, store.ShareDone)
		}
		return nil
	}
	changed, failure, err := reportProcesses(tx, share, status)
	if err == nil && status.Ready && !share.Ready {
		changed, err = true, tx.SetShareReady(share)
	}
	if err != nil || (!changed && !status.Done && status.Cause == nil && status.FailedCheck == nil && len(status.Warnings) == 0) {
		return err
	}
	l, err := loadLife(tx, share.AttemptID)
	if err != nil {
		return err
	}
	if !l.ended() {
		if err := l.warn(status.Warnings); err != nil {
			return err
		}
	}
	if fault := l.nodeFault(share, status); fault != nil {
		if err := l.failNode(share, *fault, spec.VerdictDead); err != nil {
			return err
		}
		if l.attempt.Outcome == "" { // the node is dropped, and only its slots are left to settle
			share.State = store.ShareLost
			return reportShare(tx, share, status)
		}
	}
	if status.FailedCheck != nil && l.inPreflight() && l.attempt.Outcome == "" {
		if err := l.blame(status.FailedCheck); err != nil {
			return err
		}
	}
	if status.Cause != nil {
		cause := *status.Cause
		cause.Node = share.Node
		if err := l.fail(cause); err != nil {
			return err
		}
	}
	if failure != "" {
		if err := l.stop(spec.Failed, failure); err != nil {
			return err
		}
	}
	if status.Done {
		if err := tx.SetShareState(share, store.ShareDone); err != nil {
			return err
		}
	}
	leaderEnded := slices.ContainsFunc(status.Processes, func(p wire.ProcessStatus) bool { return p.ID == 0 && p.Exit != nil })
	if l.run.Spec.Launch == spec.LaunchLeader && leaderEnded { // which closes the other nodes' shares
		if err := tx.SaveAttempt(l.attempt); err != nil {
			return err
		}
	}
	return l.advance()
}

// reportProcesses stores what is new about a share's processes. failure words
// the first of the changes that must end the attempt.
func reportProcesses(tx *store.Tx, share store.Share, status wire.ShareStatus) (changed bool, failure string, err error) {
	processes, err := tx.ShareProcesses(share)
	if err != nil {
		return false, "", err
	}
	reported := make(map[int]wire.ProcessStatus, len(status.Processes))
	for _, p := range status.Processes {
		reported[p.ID] = p
	}
	for i := range processes {
		p := &processes[i]
		now, known := reported[p.Number]
		state, fault := p.State, ""
		switch {
		case p.State == spec.RankExited:
		case now.Exit != nil:
			if state = spec.RankExited; now.Exit.Code != 0 || now.Exit.Stopped {
				fault = verdict.DescribeExit(now.Exit)
			}
		case status.Done && (known || p.State == spec.RankRunning):
			state, fault = spec.RankLost, "ended with no exit code"
		case status.Done:
			fault = "never started"
		case known:
			state = spec.RankRunning
		}
		if fault != "" && failure == "" && p.Guest == nil {
			failure = fmt.Sprintf("rank %d (%s) %s", p.Rank, p.Node, fault)
		}
		if state != p.State {
			changed, p.State, p.PID, p.Exit = true, state, max(p.PID, now.PID), now.Exit
			if err := tx.SaveProcess(p); err != nil {
				return false, "", err
			}
		}
	}
	return changed, failure, nil
}
