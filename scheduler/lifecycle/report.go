package lifecycle

import (
	"context"
	"fmt"
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
	"ringside/wire"
)

// Report takes a worker's account of its allocations. It ignores any that is not open on that node.
func (m *Manager) Report(ctx context.Context, node string, report wire.Report) error {
	if len(report.Allocations) == 0 {
		return nil
	}
	return m.skippingBadFacts(ctx, func() error {
		return m.Store.Write(ctx, func(tx *store.Tx) error { return m.report(tx, node, report) })
	})
}

func (m *Manager) report(tx *store.Tx, node string, report wire.Report) error {
	allocations, err := tx.OpenAllocations(node)
	if err != nil {
		return err
	}
	for _, allocation := range allocations {
		i := slices.IndexFunc(report.Allocations, func(s wire.AllocationStatus) bool { return s.AttemptID == allocation.AttemptID })
		if i < 0 {
			continue
		}
		if err := m.reportAllocation(tx, allocation, report.Allocations[i]); err != nil {
			return fmt.Errorf("attempt %s: %w", allocation.AttemptID, err)
		}
	}
	return nil
}

// Abort ends an attempt whose report from a node cannot be stored, without judging it.
func (m *Manager) Abort(ctx context.Context, node string, status wire.AllocationStatus) error {
	cause := spec.Cause{Code: spec.CauseExit, Evidence: "the server could not store what " + node + " reported of the run", Advice: adviceServerError}
	return m.Store.Write(ctx, func(tx *store.Tx) error {
		allocation, err := tx.Allocation(status.AttemptID, node)
		if err != nil {
			return err
		}
		w, err := loadAttempt(tx, status.AttemptID)
		if err != nil {
			return err
		}
		if err := w.fail(cause); err != nil {
			return err
		}
		if !status.Done {
			return nil
		}
		if err := tx.SetAllocationState(*allocation, store.AllocationDone); err != nil {
			return err
		}
		active, err := tx.HasAllocation(w.attempt.ID, store.AllocationActive)
		if err != nil || active || w.ended() {
			return err
		}
		return w.endUnjudged(cause)
	})
}

func (m *Manager) reportAllocation(tx *store.Tx, allocation store.Allocation, status wire.AllocationStatus) error {
	if allocation.State == store.AllocationLost {
		return reportLostAllocation(tx, allocation, status)
	}
	// What the ranks wrote came before what the worker now says of them.
	if err := m.applyFacts(tx, allocation.AttemptID); err != nil {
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
	if !changed && !status.Done && status.Cause == nil && status.FailedCheck == nil && len(status.Warnings)+len(status.Images) == 0 {
		return nil
	}

	w, err := loadAttempt(tx, allocation.AttemptID)
	if err != nil {
		return err
	}
	if !w.ended() {
		if err := w.warn(status.Warnings...); err != nil {
			return err
		}
	}
	if err := w.reportPulls(allocation.Node, status.Images); err != nil {
		return err
	}
	dropped, err := w.reportNodeFault(m.Health, allocation, status)
	if err != nil {
		return err
	}
	if dropped {
		return reportLostAllocation(tx, allocation, status)
	}
	if err := w.endIfShellLeft(status); err != nil {
		return err
	}
	if err := w.reportFailures(m.Health, allocation.Node, status, failure); err != nil {
		return err
	}
	if status.Done {
		if err := tx.SetAllocationState(allocation, store.AllocationDone); err != nil {
			return err
		}
	}
	leaderEnded := slices.ContainsFunc(status.Processes, func(p wire.ProcessStatus) bool { return p.ID == 0 && p.Exit != nil })
	if w.run.Spec.Launch == spec.LaunchLeader && leaderEnded {
		// Saving the attempt wakes the other nodes, which close their allocations.
		if err := tx.SaveAttempt(w.attempt); err != nil {
			return err
		}
	}
	return w.advance()
}

// reportLostAllocation takes the report of a node that its attempt no longer waits for. Only its slots and its files are left to settle.
func reportLostAllocation(tx *store.Tx, allocation store.Allocation, status wire.AllocationStatus) error {
	if !status.Done {
		return nil
	}
	if err := tx.SetAllocationState(allocation, store.AllocationDone); err != nil {
		return err
	}
	if status.Held == nil {
		return nil
	}
	w, err := loadAttempt(tx, allocation.AttemptID)
	if err != nil {
		return err
	}
	allocation.Held = status.Held
	noteHeldFiles(w.run, allocation)
	return tx.SaveRun(w.run)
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

// reportNodeFault acts on trouble with the node itself. It reports whether a diagnosis has dropped the node and goes on.
func (w *attemptWrite) reportNodeFault(health Health, allocation store.Allocation, status wire.AllocationStatus) (dropped bool, err error) {
	if status.NodeFault != nil {
		if err := health.TakeOutOfService(w.tx, allocation.Node, *status.NodeFault); err != nil {
			return false, err
		}
		if err := w.blameNode(allocation.Node, *status.NodeFault); err != nil {
			return false, err
		}
	}
	fault := w.faultInDiagnosis(allocation.Node, status)
	if fault == nil {
		return false, nil
	}
	if err := w.failNode(allocation, *fault, spec.VerdictDead); err != nil {
		return false, err
	}
	return !w.stopping(), nil
}

// blameNode makes a node's own fault the cause of an attempt, in place of whatever its ranks met because of it.
func (w *attemptWrite) blameNode(node string, fault spec.Cause) error {
	blamed := hasFault(w.attempt, spec.CauseNodeFault)
	if w.ended() || w.run.Kind == spec.KindDiagnose || blamed {
		return nil
	}
	w.attempt.FoundAt = nil
	return w.fail(spec.Cause{Code: spec.CauseNodeFault, Node: node, Evidence: fault.Evidence, Advice: fault.Advice})
}

// reportFailures stops the attempt for a failed preflight check, for a cause that the worker gives, or for a rank's failure.
func (w *attemptWrite) reportFailures(health Health, node string, status wire.AllocationStatus, rankFailure string) error {
	if status.FailedCheck != nil && w.inPreflight() && !w.stopping() {
		if err := w.blameSuspects(health, status.FailedCheck); err != nil {
			return err
		}
	}
	if status.Cause != nil {
		cause := *status.Cause
		cause.Node = node
		if err := w.fail(cause); err != nil {
			return err
		}
	}
	if rankFailure == "" {
		return nil
	}
	return w.stop(spec.Failed, rankFailure)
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
	for _, p := range processes {
		now, listed := reported[p.Number]
		state, fault := nextProcessState(p.State, now.Exit, listed, status.Done)
		if fault != "" && failure == "" && p.ExecSession == nil {
			failure = fmt.Sprintf("rank %d (%s) %s", p.Rank, p.Node, fault)
		}
		if state == p.State && now.PID <= p.PID { // A shell has no process until its client comes.
			continue
		}
		changed = true
		p.State = state
		p.PID = max(p.PID, now.PID)
		p.Exit = now.Exit
		if err := tx.SaveProcess(&p); err != nil {
			return false, "", err
		}
	}
	return changed, failure, nil
}

// nextProcessState is a process's state after a report, and the words for its failure if it has failed.
func nextProcessState(state string, exit *wire.Exit, listed, allocationDone bool) (next, fault string) {
	switch {
	case state == spec.RankExited:
		return state, ""
	case exit != nil && (exit.Code != 0 || exit.Stopped):
		return spec.RankExited, verdict.DescribeExit(exit)
	case exit != nil:
		return spec.RankExited, ""
	case allocationDone && (listed || state == spec.RankRunning):
		return spec.RankLost, "ended with no exit code"
	case allocationDone:
		return state, "never started"
	case listed:
		return spec.RankRunning, ""
	}
	return state, ""
}
