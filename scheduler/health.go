package scheduler

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

// AddTelemetry stores what a node's worker has measured.
func (s *Scheduler) AddTelemetry(ctx context.Context, node string, readings map[string]float64) error {
	return s.store.Write(ctx, func(tx *store.Tx) error { return tx.AddSample(node, readings) })
}

// mostFaults bounds a node's lists of them. Beyond it a node is out of service anyway.
const mostFaults = 128

// saveNode stores a node, and acts once on each finding that it did not have before. So an operator who resumes it has the last word.
func (s *Scheduler) saveNode(tx *store.Tx, node *store.Node, before []spec.Finding) error {
	var fresh, cleared []spec.Finding
	for _, finding := range node.Health {
		if !slices.ContainsFunc(before, finding.Same) {
			fresh = append(fresh, finding)
		}
	}
	for _, finding := range before {
		if finding.At == nil && !slices.ContainsFunc(node.Health, finding.Same) {
			cleared = append(cleared, finding)
		}
	}
	s.updateFaults(node, fresh, cleared)
	if err := tx.SaveNode(node); err != nil {
		return err
	}
	for _, finding := range cleared {
		if err := noteFinding(tx, node.Name, spec.NodeEventCleared, spec.Finding{Code: finding.Code, Detail: finding.Detail}); err != nil {
			return err
		}
	}
	for _, finding := range fresh {
		if err := s.applyRule(tx, node, finding, before); err != nil {
			return err
		}
	}
	return nil
}

// updateFaults withholds a GPU for as long as a condition stands, and after an event until the node is resumed.
func (s *Scheduler) updateFaults(node *store.Node, fresh, cleared []spec.Finding) {
	isCleared := func(f spec.Finding) bool { return slices.ContainsFunc(cleared, f.Same) }
	node.Faults = slices.DeleteFunc(node.Faults, isCleared)
	node.RefusedDrains = slices.DeleteFunc(node.RefusedDrains, isCleared)
	for _, finding := range node.Health {
		counts := finding.At == nil || slices.ContainsFunc(fresh, finding.Same)
		if counts && s.Rules.For(finding).Withholds() {
			addFault(node, finding)
		}
	}
}

// addFault keeps the GPU's address, since its slot may be another GPU's after a restart.
func addFault(node *store.Node, finding spec.Finding) {
	if slot := finding.Slot; finding.BusID == "" && slot != nil && *slot >= 0 && *slot < len(node.Devices) {
		finding.BusID = node.Devices[*slot].BusID
	}
	if len(node.Faults) < mostFaults && !slices.ContainsFunc(node.Faults, finding.Repeats) {
		node.Faults = append(node.Faults, finding)
	}
}

func (s *Scheduler) applyRule(tx *store.Tx, node *store.Node, finding spec.Finding, before []spec.Finding) error {
	// A storm of one event is one entry in the history.
	inStorm := finding.At != nil && slices.ContainsFunc(before, func(f spec.Finding) bool {
		return f.Repeats(finding) && f.At != nil && finding.At.Sub(*f.At) < time.Minute
	})
	if !inStorm {
		if err := noteFinding(tx, node.Name, spec.NodeEventFinding, finding); err != nil {
			return err
		}
	}
	action := s.Rules.For(finding)
	if action.Drains() {
		if err := drainAutomatically(tx, node, finding); err != nil {
			return err
		}
	}
	if !action.EndsAttempts() {
		return nil
	}
	if !action.Drains() {
		return failAttemptsOn(tx, node, finding, spec.VerdictUndecided)
	}
	return failAttemptsOn(tx, node, finding, spec.VerdictDead)
}

func noteFinding(tx *store.Tx, node, kind string, finding spec.Finding) error {
	return tx.AddNodeEvent(node, spec.NodeEvent{Type: kind, Code: finding.Code, Text: finding.Detail, Advice: finding.Advice})
}

// drainAutomatically drains a node for a finding or, if the breaker forbids that, notes that it is due.
func drainAutomatically(tx *store.Tx, node *store.Node, finding spec.Finding) error {
	if node.DrainReason != "" {
		return nil
	}
	present, drained, err := tx.CountPresentNodes()
	if err != nil {
		return err
	}
	if node.LostReason != "" || verdict.MayDrain(present, drained) {
		node.DrainReason = finding.Detail
		node.RefusedDrains = nil
		if err := tx.SaveNode(node); err != nil {
			return err
		}
		return recordDrain(tx, node, finding.Advice)
	}
	if len(node.RefusedDrains) >= mostFaults || slices.ContainsFunc(node.RefusedDrains, finding.Repeats) {
		return nil
	}
	node.RefusedDrains = append(node.RefusedDrains, finding)
	if err := tx.SaveNode(node); err != nil {
		return err
	}
	refusal := spec.Finding{Code: spec.FindingBreaker, Advice: "It is drained as soon as there is room. Look for a cause that the nodes share, and drain this one by hand if it has to go now.",
		Detail: fmt.Sprintf("not drained, since that would leave %d of %s in service: %s", present-drained-1, spec.Count(present, "node"), finding.Detail)}
	if err := noteFinding(tx, node.Name, spec.NodeEventFinding, refusal); err != nil {
		return err
	}
	return tx.Announce(spec.Event{Type: spec.EventNodeBreaker, Text: node.Name + " is " + refusal.Detail, Node: new(node.Describe())})
}

// retryDrains drains the nodes that the breaker refused, as far as it now has room.
func (s *Scheduler) retryDrains(ctx context.Context) error {
	if len(s.view.refused) == 0 || !verdict.MayDrain(s.view.countPresentNodes()) {
		return nil
	}
	return s.lead(ctx, func(tx *store.Tx) error {
		nodes, err := tx.NodesNamed(slices.Collect(maps.Keys(s.view.refused)))
		if err != nil {
			return err
		}
		for i := range nodes {
			if len(nodes[i].RefusedDrains) == 0 {
				continue
			}
			if err := drainAutomatically(tx, &nodes[i], nodes[i].RefusedDrains[0]); err != nil {
				return err
			}
		}
		return nil
	})
}

func recordDrain(tx *store.Tx, node *store.Node, advice string) error {
	tx.Wake(store.AssignmentTopic(node.Name))
	if err := tx.AddNodeEvent(node.Name, spec.NodeEvent{Type: spec.NodeEventDrained, Text: node.DrainReason, Advice: advice}); err != nil {
		return err
	}
	return tx.Announce(spec.Event{Type: spec.EventNodeDrained, Text: node.Name + " is drained: " + node.DrainReason, Node: new(node.Describe())})
}

// failAttemptsOn ends the attempts that hold a finding's slot or, if it is about the whole node, any slot. A diagnosis gives the node the verdict inDiagnosis.
func failAttemptsOn(tx *store.Tx, node *store.Node, finding spec.Finding, inDiagnosis spec.Verdict) error {
	if finding.Slot == nil && finding.BusID != "" {
		return nil // no attempt has that GPU
	}
	allocations, err := tx.OpenAllocations(node.Name)
	if err != nil {
		return err
	}
	cause := spec.Cause{Code: verdict.CauseOfFinding(finding.Code), Node: node.Name, Evidence: finding.Detail, Advice: finding.Advice}
	if node.DrainReason != "" {
		cause.Evidence += "; the node is drained"
	}
	for _, allocation := range allocations {
		if allocation.State != store.AllocationActive || finding.Slot != nil && !slices.Contains(allocation.Slots, *finding.Slot) {
			continue
		}
		l, err := loadLife(tx, allocation.AttemptID)
		if err != nil {
			return err
		}
		if err := l.failNode(allocation, cause, inDiagnosis); err != nil {
			return err
		}
	}
	return nil
}

// takeOutOfService drains a node that has failed a run by its own fault. If the breaker refuses
// that, the fault still withholds all its slots until it is resumed.
func takeOutOfService(tx *store.Tx, name string, cause spec.Cause) error {
	node, err := tx.Node(name)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(node.Faults, func(f spec.Finding) bool { return f.Code == spec.CauseNodeFault }) {
		return nil
	}
	finding := spec.Finding{Code: spec.CauseNodeFault, Detail: cause.Evidence, Advice: cause.Advice, At: new(tx.Now.Time())}
	addFault(node, finding)
	if err := tx.SaveNode(node); err != nil {
		return err
	}
	if err := noteFinding(tx, name, spec.NodeEventFinding, finding); err != nil {
		return err
	}
	return drainAutomatically(tx, node, finding)
}
