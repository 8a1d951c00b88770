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

// Report takes a worker's account of its allocations. Anything in it about an allocation
// that is not open on that node is ignored.
func (s *Scheduler) Report(ctx context.Context, node string, report wire.Report) error {
	if len(report.Allocations) == 0 {
		return nil
	}
	return s.store.Write(ctx, func(tx *store.Tx) error {
		allocations, err := tx.OpenAllocations(node)
		if err != nil {
			return err
		}
		for _, allocation := range allocations {
			i := slices.IndexFunc(report.Allocations, func(s wire.AllocationStatus) bool { return s.AttemptID == allocation.AttemptID })
			if i < 0 {
				continue
			}
			if err := reportAllocation(tx, allocation, report.Allocations[i]); err != nil {
				return fmt.Errorf("attempt %s: %w", allocation.AttemptID, err)
			}
		}
		return nil
	})
}

// Abort ends an attempt whose report from a node cannot be stored, without judging it.
func (s *Scheduler) Abort(ctx context.Context, node string, status wire.AllocationStatus) error {
	cause := spec.Cause{Code: spec.CauseExit, Evidence: "the server could not store what " + node + " reported of the run",
		Advice: "The server's log has the error. The run's logs and artifacts are kept."}
	return s.store.Write(ctx, func(tx *store.Tx) error {
		allocation, err := tx.Allocation(status.AttemptID, node)
		if err != nil {
			return err
		}
		l, err := loadLife(tx, status.AttemptID)
		if err != nil {
			return err
		}
		if err := l.fail(cause); err != nil || !status.Done {
			return err
		}
		if err := tx.SetAllocationState(*allocation, store.AllocationDone); err != nil {
			return err
		}
		if active, err := tx.HasAllocation(l.attempt.ID, store.AllocationActive); active || l.ended() || err != nil {
			return err
		}
		l.attempt.Cause = nil
		if l.attempt.Outcome == spec.Failed {
			l.attempt.Cause = &cause
			l.attempt.Reason = verdict.Summarise(&cause)
		}
		return l.end()
	})
}

// reportLostAllocation takes the word of a node that its attempt has been judged without. Only its slots and its files are left to settle.
func reportLostAllocation(tx *store.Tx, allocation store.Allocation, status wire.AllocationStatus) error {
	if !status.Done {
		return nil
	}
	if err := tx.SetAllocationState(allocation, store.AllocationDone); err != nil || status.Held == nil {
		return err
	}
	l, err := loadLife(tx, allocation.AttemptID)
	if err != nil {
		return err
	}
	allocation.Held = status.Held
	noteHeldFiles(l.run, allocation)
	return tx.SaveRun(l.run)
}

// reportNotes stores what the attempt's timers and its verdict will want to know.
func reportNotes(tx *store.Tx, allocation store.Allocation, status wire.AllocationStatus) error {
	if status.Quiet == allocation.Quiet && status.Clues == nil && status.Held == nil {
		return nil
	}
	allocation.Quiet = status.Quiet
	allocation.Clues = status.Clues
	allocation.Held = status.Held
	return tx.SaveAllocationNotes(allocation)
}

// blameNode makes a node's own fault the cause of an attempt, in place of whatever its ranks met because of it.
func (l *life) blameNode(node string, fault spec.Cause) error {
	if l.ended() || l.run.Kind == spec.KindDiagnose || l.attempt.Fault != nil && l.attempt.Fault.Code == spec.CauseNodeFault {
		return nil
	}
	l.attempt.FoundAt = nil
	return l.fail(spec.Cause{Code: spec.CauseNodeFault, Node: node, Evidence: fault.Evidence, Advice: fault.Advice})
}

func reportAllocation(tx *store.Tx, allocation store.Allocation, status wire.AllocationStatus) error {
	if allocation.State == store.AllocationLost {
		return reportLostAllocation(tx, allocation, status)
	}
	if err := applyFacts(tx, allocation.AttemptID); err != nil {
		return err
	}
	if err := reportNotes(tx, allocation, status); err != nil {
		return err
	}
	changed, failure, err := reportProcesses(tx, allocation, status)
	if err != nil {
		return err
	}
	if status.Ready && !allocation.Ready {
		changed = true
		if err := tx.SetAllocationReady(allocation); err != nil {
			return err
		}
	}
	if !changed && !status.Done && status.Cause == nil && status.FailedCheck == nil && len(status.Warnings) == 0 {
		return nil
	}
	l, err := loadLife(tx, allocation.AttemptID)
	if err != nil {
		return err
	}
	if !l.ended() {
		if err := l.warn(status.Warnings); err != nil {
			return err
		}
	}
	if status.NodeFault != nil {
		if err := takeOutOfService(tx, allocation.Node, *status.NodeFault); err != nil {
			return err
		}
		if err := l.blameNode(allocation.Node, *status.NodeFault); err != nil {
			return err
		}
	}
	if fault := l.nodeFault(allocation, status); fault != nil {
		if err := l.failNode(allocation, *fault, spec.VerdictDead); err != nil {
			return err
		}
		if l.attempt.Outcome == "" { // the node is dropped, and only its slots are left to settle
			return reportLostAllocation(tx, allocation, status)
		}
	}
	if status.FailedCheck != nil && l.inPreflight() && l.attempt.Outcome == "" {
		if err := l.blame(status.FailedCheck); err != nil {
			return err
		}
	}
	if status.Cause != nil {
		cause := *status.Cause
		cause.Node = allocation.Node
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
		if err := tx.SetAllocationState(allocation, store.AllocationDone); err != nil {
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

// reportProcesses stores what is new about an allocation's processes. failure words
// the first of the changes that must end the attempt.
func reportProcesses(tx *store.Tx, allocation store.Allocation, status wire.AllocationStatus) (changed bool, failure string, err error) {
	processes, err := tx.AllocationProcesses(allocation)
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
		if fault != "" && failure == "" && p.ExecSession == nil {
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
