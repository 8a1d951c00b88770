package nodes

import (
	"fmt"
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

// drainAutomatically drains a node for a finding. If the breaker forbids that, it notes that the drain is due.
func drainAutomatically(tx *store.Tx, node *store.Node, finding spec.Finding) error {
	if node.DrainReason != "" {
		return nil
	}
	present, drained, err := tx.CountPresentNodes()
	if err != nil {
		return err
	}
	if node.LostReason == "" && !verdict.MayDrain(present, drained) {
		return refuseDrain(tx, node, finding, present, drained)
	}
	node.DrainReason = finding.Detail
	node.RefusedDrains = nil
	if err := tx.SaveNode(node); err != nil {
		return err
	}
	return recordDrain(tx, node, finding.Advice)
}

func refuseDrain(tx *store.Tx, node *store.Node, finding spec.Finding, present, drained int) error {
	if len(node.RefusedDrains) >= maxFaults || slices.ContainsFunc(node.RefusedDrains, finding.Repeats) {
		return nil
	}
	node.RefusedDrains = append(node.RefusedDrains, finding)
	if err := tx.SaveNode(node); err != nil {
		return err
	}
	refusal := spec.Finding{
		Code:   spec.FindingBreaker,
		Detail: fmt.Sprintf("not drained, since that would leave %d of %s in service: %s", present-drained-1, spec.Count(present, "node"), finding.Detail),
		Advice: "It is drained as soon as there is room. Look for a cause that the nodes share, and drain this one by hand if it has to go now.",
	}
	if err := noteFinding(tx, node.Name, spec.NodeEventFinding, refusal); err != nil {
		return err
	}
	return tx.Announce(spec.Event{Type: spec.EventNodeBreaker, Text: node.Name + " is " + refusal.Detail, Node: new(node.Describe())})
}

// retryDrains drains the nodes that the breaker refused, as far as it now has room.
// Call it in each write that can make room: when a node joins, is resumed or is lost.
func retryDrains(tx *store.Tx) error {
	refused, err := tx.RefusedNodes()
	if err != nil {
		return err
	}
	for _, name := range refused {
		present, drained, err := tx.CountPresentNodes()
		if err != nil || !verdict.MayDrain(present, drained) {
			return err
		}
		node, err := tx.Node(name)
		if err != nil {
			return err
		}
		if err := drainAutomatically(tx, node, node.RefusedDrains[0]); err != nil {
			return err
		}
	}
	return nil
}

func recordDrain(tx *store.Tx, node *store.Node, advice string) error {
	tx.Wake(store.AssignmentTopic(node.Name))
	if err := tx.AddNodeEvent(node.Name, spec.NodeEvent{Type: spec.NodeEventDrained, Text: node.DrainReason, Advice: advice}); err != nil {
		return err
	}
	return tx.Announce(spec.Event{Type: spec.EventNodeDrained, Text: node.Name + " is drained: " + node.DrainReason, Node: new(node.Describe())})
}
