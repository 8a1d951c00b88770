package scheduler

import (
	"context"
	"fmt"
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

// AddTelemetry stores what a node's worker has measured.
func (s *Scheduler) AddTelemetry(ctx context.Context, node string, readings map[string]float64) error {
	return s.store.Write(ctx, func(tx *store.Tx) error { return tx.AddSample(node, readings) })
}

// applyRules acts once on each finding that a saved node did not have before. So an operator who resumes it has the last word.
func (s *Scheduler) applyRules(tx *store.Tx, node *store.Node, before []spec.Finding) error {
	for _, finding := range before {
		if finding.At == nil && !slices.ContainsFunc(node.Health, finding.Same) {
			if err := noteFinding(tx, node.Name, spec.NodeEventCleared, spec.Finding{Code: finding.Code, Detail: finding.Detail}); err != nil {
				return err
			}
		}
	}
	for _, finding := range node.Health {
		if slices.ContainsFunc(before, finding.Same) {
			continue
		}
		action, err := s.Rules.For(finding.Code), noteFinding(tx, node.Name, spec.NodeEventFinding, finding)
		if err == nil && action.Drains() {
			err = drainAutomatically(tx, node, finding)
		}
		if err == nil && action.EndsAttempts() {
			err = failAttemptsOn(tx, node, finding)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func noteFinding(tx *store.Tx, node, kind string, finding spec.Finding) error {
	return tx.AddNodeEvent(node, spec.NodeEvent{Type: kind, Code: finding.Code, Text: finding.Detail, Advice: finding.Advice})
}

// drainAutomatically drains a node for a finding, unless the breaker forbids it.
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
		if err := recordDrain(tx, node, finding.Advice); err != nil {
			return err
		}
		return tx.SaveNode(node)
	}
	refusal := spec.Finding{Code: spec.FindingBreaker, Advice: "Look for a cause that the nodes share, and drain this one by hand if it has to go.",
		Detail: fmt.Sprintf("not drained, since that would leave %d of %s in service: %s", present-drained-1, spec.Count(present, "node"), finding.Detail)}
	if err := noteFinding(tx, node.Name, spec.NodeEventFinding, refusal); err != nil {
		return err
	}
	return tx.Announce(spec.Event{Type: spec.EventNodeBreaker, Text: node.Name + " is " + refusal.Detail, Node: new(node.Describe())})
}

func recordDrain(tx *store.Tx, node *store.Node, advice string) error {
	if err := tx.AddNodeEvent(node.Name, spec.NodeEvent{Type: spec.NodeEventDrained, Text: node.DrainReason, Advice: advice}); err != nil {
		return err
	}
	return tx.Announce(spec.Event{Type: spec.EventNodeDrained, Text: node.Name + " is drained: " + node.DrainReason, Node: new(node.Describe())})
}

// failAttemptsOn ends the attempts that hold a finding's slot or, if it has none, any of the node's.
func failAttemptsOn(tx *store.Tx, node *store.Node, finding spec.Finding) error {
	shares, err := tx.OpenShares(node.Name)
	for i := 0; i < len(shares) && err == nil; i++ {
		if share := shares[i]; share.State == store.ShareActive && (finding.Slot == nil || slices.Contains(share.Slots, *finding.Slot)) {
			var l *life
			if l, err = loadLife(tx, share.AttemptID); err != nil {
				return err
			}
			cause := spec.Cause{Code: verdict.CauseOfFinding(finding.Code), Node: node.Name, Evidence: finding.Detail, Advice: finding.Advice}
			if node.DrainReason != "" {
				cause.Evidence += "; the node is drained"
			}
			err = l.fail(cause)
		}
	}
	return err
}
