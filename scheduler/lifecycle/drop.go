package lifecycle

import (
	"encoding/json"
	"fmt"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
	"ringside/wire"
)

// FailNode stops an allocation's attempt for a fault of its node. A diagnosis drops
// the node instead, gives it the verdict inDiagnosis, and goes on to judge the others.
func FailNode(tx *store.Tx, allocation store.Allocation, cause spec.Cause, inDiagnosis spec.Verdict) error {
	w, err := loadAttempt(tx, allocation.AttemptID)
	if err != nil {
		return err
	}
	return w.failNode(allocation, cause, inDiagnosis)
}

// LoseAllocation stops waiting for an allocation whose node is lost.
func LoseAllocation(tx *store.Tx, allocation store.Allocation, reason string) error {
	if err := abandon(tx, allocation); err != nil {
		return err
	}
	w, err := loadAttempt(tx, allocation.AttemptID)
	if err != nil {
		return err
	}
	if err := w.failNode(allocation, nodeLost(allocation.Node, reason), spec.VerdictUndecided); err != nil {
		return err
	}
	return w.advance()
}

func nodeLost(node, evidence string) spec.Cause {
	return spec.Cause{
		Code:     spec.CauseNodeLost,
		Node:     node,
		Evidence: evidence,
		Advice:   fmt.Sprintf("Check that %s is up, that `ringside worker` runs on it and that it can reach the server.", node),
	}
}

func (w *attemptWrite) failNode(allocation store.Allocation, cause spec.Cause, inDiagnosis spec.Verdict) error {
	goesOn, err := w.canGoOnWithout(allocation)
	if err != nil {
		return err
	}
	if !goesOn {
		return w.fail(cause)
	}
	value, err := json.Marshal(wire.Dropped{Node: allocation.Node, Verdict: inDiagnosis, Detail: cause.Evidence})
	if err != nil {
		return err
	}
	if err := w.tx.PutKey(w.attempt.ID, wire.DroppedKey(allocation.Place), value); err != nil {
		return err
	}
	w.tx.Wake(store.AssignmentTopic(allocation.Node))
	if err := abandon(w.tx, allocation); err != nil {
		return err
	}
	return w.advance()
}

// faultInDiagnosis is what a report shows of a diagnosis's node: that it restarted,
// that it cannot run ranks, or that a rank crashed. It is nil for anything else.
func (w *attemptWrite) faultInDiagnosis(node string, status wire.AllocationStatus) *spec.Cause {
	if w.run.Kind != spec.KindDiagnose || w.stopping() || w.ended() {
		return nil
	}
	if status.NodeFault != nil {
		return &spec.Cause{Code: spec.CauseBadNode, Node: node, Evidence: status.NodeFault.Evidence, Advice: status.NodeFault.Advice}
	}
	if status.Cause != nil && status.Cause.Code == spec.CauseNodeLost {
		return &spec.Cause{Code: spec.CauseNodeLost, Node: node, Evidence: status.Cause.Evidence, Advice: status.Cause.Advice}
	}
	for _, p := range status.Processes {
		isRank := p.ID < w.run.Spec.Ranks()
		if isRank && crashed(p.Exit) {
			return &spec.Cause{
				Code:     spec.CauseBadNode,
				Node:     node,
				Evidence: fmt.Sprintf("rank %d %s", p.ID, verdict.DescribeExit(p.Exit)),
				Advice:   "Read that rank's log and the node's kernel log, and run `ringside doctor` there.",
			}
		}
	}
	return nil
}

// crashed reports whether a built-in rank failed without a known cause.
func crashed(exit *wire.Exit) bool {
	return exit != nil && exit.Code != 0 && exit.Code != wire.ExitWithCause && !exit.Stopped && exit.Cause == nil
}

// canGoOnWithout reports whether the attempt is a diagnosis with no result yet,
// with another node that can lead it, and with workers that can all drop a node.
func (w *attemptWrite) canGoOnWithout(allocation store.Allocation) (bool, error) {
	if w.run.Kind != spec.KindDiagnose || w.run.Suspects != nil || w.stopping() || w.ended() {
		return false, nil
	}
	hasOldWorker, err := w.tx.HasWorkerBefore(w.attempt.ID, wire.RevisionDiagnosis)
	if err != nil || hasOldWorker {
		return false, err
	}
	dropped, err := w.tx.Keys(w.attempt.ID, wire.DroppedKeys)
	if err != nil {
		return false, err
	}
	for place := range min(w.run.Spec.Nodes, wire.DiagnosisLeaders) {
		if place != allocation.Place && dropped[wire.DroppedKey(place)] == nil {
			return true, nil
		}
	}
	return false, nil
}

// blameDropped corrects the result for a node that was dropped too late for the diagnosis's leader to learn of it.
func (w *attemptWrite) blameDropped() error {
	dropped, err := w.tx.Keys(w.attempt.ID, wire.DroppedKeys)
	if err != nil {
		return err
	}
	for place := range w.run.Diagnosis.Nodes {
		node := &w.run.Diagnosis.Nodes[place]
		var why wire.Dropped
		wasDropped := json.Unmarshal(dropped[wire.DroppedKey(place)], &why) == nil
		if wasDropped && node.Verdict == spec.VerdictPassed {
			node.Verdict = why.Verdict
			node.Detail = why.Detail
		}
	}
	return nil
}

// abandon stops waiting for an allocation. Its slots stay held until its worker reports it done.
func abandon(tx *store.Tx, allocation store.Allocation) error {
	processes, err := tx.AllocationProcesses(allocation)
	if err != nil {
		return err
	}
	for _, p := range processes {
		if p.State == spec.RankExited {
			continue
		}
		p.State = spec.RankLost
		if err := tx.SaveProcess(&p); err != nil {
			return err
		}
	}
	return tx.SetAllocationState(allocation, store.AllocationLost)
}
