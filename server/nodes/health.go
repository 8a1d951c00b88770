package nodes

import (
	"slices"
	"time"

	"ringside/scheduler/lifecycle"
	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

// maxFaults bounds a node's faults and its refused drains. With so many it is out of service anyway.
const maxFaults = 128

// save stores a node, and acts once on each finding that it did not have before. So an operator who resumes it has the last word.
func (r *Registry) save(tx *store.Tx, node *store.Node, before []spec.Finding) error {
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
	r.updateFaults(node, fresh, cleared)
	if err := tx.SaveNode(node); err != nil {
		return err
	}
	for _, finding := range cleared {
		if err := noteFinding(tx, node.Name, spec.NodeEventCleared, spec.Finding{Code: finding.Code, Detail: finding.Detail}); err != nil {
			return err
		}
	}
	for _, finding := range fresh {
		if err := r.applyRule(tx, node, finding, before); err != nil {
			return err
		}
	}
	return nil
}

// updateFaults withholds a GPU for as long as a condition stands, and after an event until the node is resumed.
func (r *Registry) updateFaults(node *store.Node, fresh, cleared []spec.Finding) {
	isCleared := func(f spec.Finding) bool { return slices.ContainsFunc(cleared, f.Same) }
	node.Faults = slices.DeleteFunc(node.Faults, isCleared)
	node.RefusedDrains = slices.DeleteFunc(node.RefusedDrains, isCleared)
	for _, finding := range node.Health {
		counts := finding.At == nil || slices.ContainsFunc(fresh, finding.Same)
		if counts && r.rules.For(finding).Withholds() {
			addFault(node, finding)
		}
	}
}

// addFault keeps the GPU's address, since its slot may be another GPU's after a restart.
func addFault(node *store.Node, finding spec.Finding) {
	if slot := finding.Slot; finding.BusID == "" && slot != nil && *slot >= 0 && *slot < len(node.Devices) {
		finding.BusID = node.Devices[*slot].BusID
	}
	if len(node.Faults) < maxFaults && !slices.ContainsFunc(node.Faults, finding.Repeats) {
		node.Faults = append(node.Faults, finding)
	}
}

func (r *Registry) applyRule(tx *store.Tx, node *store.Node, finding spec.Finding, before []spec.Finding) error {
	// A storm of one event is one entry in the history.
	inStorm := finding.At != nil && slices.ContainsFunc(before, func(f spec.Finding) bool {
		return f.Repeats(finding) && f.At != nil && finding.At.Sub(*f.At) < time.Minute
	})
	if !inStorm {
		if err := noteFinding(tx, node.Name, spec.NodeEventFinding, finding); err != nil {
			return err
		}
	}
	action := r.rules.For(finding)
	inDiagnosis := spec.VerdictUndecided
	if action.Drains() {
		inDiagnosis = spec.VerdictDead
		if err := drainAutomatically(tx, node, finding); err != nil {
			return err
		}
	}
	if !action.EndsAttempts() {
		return nil
	}
	return failAttemptsOn(tx, node, finding, inDiagnosis)
}

func noteFinding(tx *store.Tx, node, kind string, finding spec.Finding) error {
	return tx.AddNodeEvent(node, spec.NodeEvent{Type: kind, Code: finding.Code, Text: finding.Detail, Advice: finding.Advice})
}

// failAttemptsOn ends the attempts that hold a finding's slot, or any slot if it is about the whole node.
// A diagnosis gives the node the verdict inDiagnosis.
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
		affected := finding.Slot == nil || slices.Contains(allocation.Slots, *finding.Slot)
		if allocation.State != store.AllocationActive || !affected {
			continue
		}
		if err := lifecycle.FailNode(tx, allocation, cause, inDiagnosis); err != nil {
			return err
		}
	}
	return nil
}

// TakeOutOfService drains a node that has failed a run by its own fault. If the breaker refuses
// that, the fault still withholds all its slots until it is resumed.
func (*Registry) TakeOutOfService(tx *store.Tx, name string, cause spec.Cause) error {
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

// Suspect notes what a run found of a node. If the run asks for a drain, it also withholds any broken GPU.
func (*Registry) Suspect(tx *store.Tx, suspicion lifecycle.Suspicion) error {
	node, err := tx.Node(suspicion.Node)
	if err != nil {
		return err
	}
	finding := suspicion.Finding
	if err := noteFinding(tx, node.Name, spec.NodeEventFinding, finding); err != nil {
		return err
	}
	// A drill hides no earlier finding.
	if suspicion.Diagnosed != nil && (node.Diagnosed == nil || !suspicion.Diagnosed.Drill) {
		node.Diagnosed = suspicion.Diagnosed
		if err := tx.SaveNode(node); err != nil {
			return err
		}
	}
	if !suspicion.Drain {
		return nil
	}
	slot := slices.IndexFunc(node.Devices, func(d spec.Device) bool { return suspicion.BrokenGPU != nil && d.Index == *suspicion.BrokenGPU })
	if slot >= 0 {
		finding.Slot = &slot
		finding.At = new(tx.Now.Time())
		addFault(node, finding)
		if err := tx.SaveNode(node); err != nil {
			return err
		}
	}
	return drainAutomatically(tx, node, finding)
}
