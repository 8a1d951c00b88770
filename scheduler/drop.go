package scheduler

import (
	"encoding/json"
	"fmt"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
	"ringside/wire"
)

// failNode stops the attempt for a fault of one of its nodes. A diagnosis drops that node instead, with this verdict, and goes on to judge the others.
func (l *life) failNode(allocation store.Allocation, cause spec.Cause, verdict spec.Verdict) error {
	goesOn, err := l.canGoOnWithout(allocation)
	if err != nil {
		return err
	}
	if !goesOn {
		return l.fail(cause)
	}
	value, err := json.Marshal(wire.Dropped{Node: allocation.Node, Verdict: verdict, Detail: cause.Evidence})
	if err != nil {
		return err
	}
	if err := l.tx.PutKey(l.attempt.ID, wire.DroppedKey(allocation.Place), value); err != nil {
		return err
	}
	l.tx.Wake(store.AssignmentTopic(allocation.Node))
	if err := abandon(l.tx, allocation); err != nil {
		return err
	}
	return l.advance()
}

// nodeFault is what a report shows of a diagnosis's node: that it restarted, cannot run ranks, or that a rank crashed. It is nil for anything else.
func (l *life) nodeFault(allocation store.Allocation, status wire.AllocationStatus) *spec.Cause {
	if l.run.Kind != spec.KindDiagnose || l.attempt.Outcome != "" || l.ended() {
		return nil
	}
	if status.NodeFault != nil {
		return &spec.Cause{Code: spec.CauseBadNode, Node: allocation.Node, Evidence: status.NodeFault.Evidence, Advice: status.NodeFault.Advice}
	}
	if status.Cause != nil && status.Cause.Code == spec.CauseNodeLost {
		return &spec.Cause{Code: spec.CauseNodeLost, Node: allocation.Node, Evidence: status.Cause.Evidence, Advice: status.Cause.Advice}
	}
	for _, p := range status.Processes {
		isRank := p.ID < l.run.Spec.Ranks()
		if isRank && p.Exit != nil && p.Exit.Code != 0 && p.Exit.Code != wire.ExitWithCause && !p.Exit.Stopped && p.Exit.Cause == nil {
			return &spec.Cause{Code: spec.CauseBadNode, Node: allocation.Node, Evidence: fmt.Sprintf("rank %d %s", p.ID, verdict.DescribeExit(p.Exit)),
				Advice: "Read that rank's log and the node's kernel log, and run `ringside doctor` there."}
		}
	}
	return nil
}

// canGoOnWithout needs a diagnosis with no result yet, another node that can lead it, and workers that all know how.
func (l *life) canGoOnWithout(allocation store.Allocation) (bool, error) {
	if l.run.Kind != spec.KindDiagnose || l.run.Suspects != nil || l.attempt.Outcome != "" || l.ended() {
		return false, nil
	}
	if old, err := l.tx.HasWorkerBefore(l.attempt.ID, wire.RevisionDiagnosis); old || err != nil {
		return false, err
	}
	dropped, err := l.tx.Keys(l.attempt.ID, wire.DroppedKeys)
	for place := range min(l.run.Spec.Nodes, wire.DiagnosisLeaders) {
		if place != allocation.Place && dropped[wire.DroppedKey(place)] == nil {
			return err == nil, err
		}
	}
	return false, err
}

// blameDropped corrects the result for a node that was dropped too late for the leader to learn of it.
func (l *life) blameDropped() error {
	dropped, err := l.tx.Keys(l.attempt.ID, wire.DroppedKeys)
	for place := range l.run.Diagnosis.Nodes {
		var why wire.Dropped
		node := &l.run.Diagnosis.Nodes[place]
		if node.Verdict == spec.VerdictPassed && json.Unmarshal(dropped[wire.DroppedKey(place)], &why) == nil {
			node.Verdict = why.Verdict
			node.Detail = why.Detail
		}
	}
	return err
}

// abandon stops waiting for an allocation. Its slots stay held until its worker reports it done.
func abandon(tx *store.Tx, allocation store.Allocation) error {
	processes, err := tx.AllocationProcesses(allocation)
	if err != nil {
		return err
	}
	for i := range processes {
		if p := &processes[i]; p.State != spec.RankExited {
			p.State = spec.RankLost
			if err := tx.SaveProcess(p); err != nil {
				return err
			}
		}
	}
	return tx.SetAllocationState(allocation, store.AllocationLost)
}
