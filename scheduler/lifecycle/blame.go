package lifecycle

import (
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

// actOnVerdict follows the end of a judged attempt. It weighs earlier blames by the
// outcome, records a new one, and has the nodes that are suspect tested.
func (w *attemptWrite) actOnVerdict(health Health) error {
	if w.run.Kind == spec.KindDiagnose || w.inPreflight() {
		return nil // These test their nodes themselves.
	}
	cause := w.attempt.Cause
	if w.attempt.Outcome == spec.Succeeded {
		return w.weighSuccess(health)
	}
	if cause == nil || saysNothingOfNodes(cause) {
		return nil
	}
	if cause.Origin() == spec.OriginNetwork {
		return w.suspectNetwork()
	}
	// Without another attempt, nothing could ever show whether the node or the program was at fault.
	if !triesAgain(&w.run.Spec) && cause.Origin() != spec.OriginNode {
		return nil
	}
	if !w.workerObservedCause() {
		if err := w.tx.RefuteBlames(programOf(w.run), cause.Code, cause.Node); err != nil {
			return err
		}
	}
	if !verdict.BlamesNode(cause) {
		return nil
	}
	return w.recordBlame(health)
}

// saysNothingOfNodes reports whether a cause would have come about on any node.
// An unknown exception only seems to be the program's, and later attempts may show otherwise.
func saysNothingOfNodes(cause *spec.Cause) bool {
	knownMistake := cause.Origin() == spec.OriginProgram && cause.Code != spec.CauseExit
	return knownMistake || cause.IsOfImage() || slices.Contains([]string{spec.CausePortInUse, spec.CauseTimeLimit, spec.CauseCheckFailed}, cause.Code)
}

// triesAgain reports whether a fault can be followed by another attempt.
func triesAgain(s *spec.Spec) bool {
	return s.MaxRestarts > 0 || s.OnStraggler == spec.StragglerReplace
}

// workerObservedCause reports whether the cause is a worker's finding about its node.
// A program can print any line, and can even take its node down.
func (w *attemptWrite) workerObservedCause() bool {
	cause, fault := w.attempt.Cause, w.attempt.Fault
	fromWorker := fault != nil && fault.Code == cause.Code && cause.Line == 0 && cause.Rank == nil
	return fromWorker && cause.Origin() == spec.OriginNode && cause.Code != spec.CauseNodeLost
}

// recordBlame adds the attempt's cause to its node's record, and has the node tested if that is worth while.
func (w *attemptWrite) recordBlame(health Health) error {
	nodes, err := w.tx.AttemptNodes(w.attempt.ID)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(nodes, func(n store.Node) bool { return n.Name == w.attempt.Cause.Node })
	if i < 0 {
		return nil // A log can name any node.
	}
	blame := w.newBlame(nodes[i].Name)
	blame.Observed = w.workerObservedCause()
	blame.Weight, err = firstWeight(w.tx, &blame)
	if err != nil {
		return err
	}
	if err := w.suspectNode(&nodes[i], &blame); err != nil {
		return err
	}
	if err := w.tx.AddBlames(blame); err != nil {
		return err
	}
	if blame.Weight != spec.BlameCounts {
		return nil
	}
	return drainIfMuchBlamed(w.tx, health, blame.Node)
}

func (w *attemptWrite) newBlame(node string) store.Blame {
	cause := w.attempt.Cause
	return store.Blame{
		Node: node, RunID: w.run.ID, RunName: w.run.Name, UserName: w.run.UserName, Program: programOf(w.run), Attempt: w.attempt.Number,
		Code: cause.Code, PointsAt: cause.Origin(), Reason: w.attempt.Reason, PlacedAt: w.attempt.PlacedAt, At: w.tx.Now,
	}
}

func firstWeight(tx *store.Tx, blame *store.Blame) (spec.BlameWeight, error) {
	if blame.Observed {
		return spec.BlameCounts, nil
	}
	followsProgram, err := tx.HasBlamedAnother(blame, windowStart(tx.Now))
	if followsProgram {
		return spec.BlameProgram, err
	}
	return spec.BlameUnproven, err
}

// windowStart is the time after which a blame must have come to count now.
func windowStart(now store.Time) store.Time { return now.Add(-spec.BlameWindow) }
