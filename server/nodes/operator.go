package nodes

import (
	"context"
	"fmt"
	"strings"

	"ringside/spec"
	"ringside/store"
)

// Drain keeps new runs off a node. Those on it finish. The reason may be empty, and a node that is drained already then keeps its own.
func (r *Registry) Drain(ctx context.Context, name, user, reason string) (spec.Node, error) {
	return r.operate(ctx, name, func(tx *store.Tx, node *store.Node) error {
		reason := strings.TrimSpace(reason)
		tx.Detail(reason)
		earlier := node.DrainReason
		if earlier != "" && reason == "" {
			return nil
		}
		node.DrainReason = "drained by " + user
		if reason != "" {
			node.DrainReason = reason + ", " + node.DrainReason
		}
		node.RefusedDrains = nil
		if err := tx.SaveNode(node); err != nil {
			return err
		}
		switch earlier {
		case "":
			return recordDrain(tx, node, "")
		case node.DrainReason:
			return nil
		}
		text := fmt.Sprintf("%s (in place of: %s)", node.DrainReason, earlier)
		return tx.AddNodeEvent(node.Name, spec.NodeEvent{Type: spec.NodeEventDrained, Text: text})
	})
}

// Resume undoes Drain, and offers the node's GPUs again, except those with a fault that still stands.
// Its events, what a diagnosis found and its blames no longer count against it.
func (r *Registry) Resume(ctx context.Context, name, user string) (spec.Node, error) {
	return r.operate(ctx, name, func(tx *store.Tx, node *store.Node) error {
		node.DrainReason = ""
		node.RefusedDrains = nil
		node.Faults = nil
		node.Diagnosed = nil
		node.Resumed = &spec.NodeResume{At: tx.Now.Time(), User: user, Events: eventsIn(node.Health)}
		if err := r.save(tx, node, node.Health); err != nil {
			return err
		}
		tx.Wake(store.AssignmentTopic(node.Name))
		if err := tx.AddNodeEvent(node.Name, spec.NodeEvent{Type: spec.NodeEventResumed, Text: "resumed by " + user}); err != nil {
			return err
		}
		if err := tx.ForgiveNode(node.Name); err != nil {
			return err
		}
		return retryDrains(tx)
	})
}

// eventsIn leaves out the findings that are conditions, which stand until the worker no longer finds them.
func eventsIn(health []spec.Finding) (events []spec.Finding) {
	for _, finding := range health {
		if finding.At != nil {
			events = append(events, finding)
		}
	}
	return events
}

// operate acts on a node in one write, and describes it as it then is.
func (r *Registry) operate(ctx context.Context, name string, act func(*store.Tx, *store.Node) error) (described spec.Node, err error) {
	err = r.store.Write(ctx, func(tx *store.Tx) error {
		node, err := tx.Node(name)
		if err != nil {
			return err
		}
		if err := act(tx, node); err != nil {
			return err
		}
		described = node.Describe()
		return nil
	})
	return described, err
}
