package lifecycle

import (
	"errors"
	"fmt"
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
	"ringside/verdict/diagnosis"
	"ringside/wire"
)

// beginDiagnosis clears an earlier attempt's result, and warns if an old worker keeps the nodes from being tested in full.
func beginDiagnosis(run *store.Run, nodes []*store.Node) {
	if run.Kind == spec.KindDiagnose {
		run.Diagnosis = nil
		run.Suspects = nil
	} else if !run.Spec.Preflight {
		return
	}
	run.Warnings = slices.DeleteFunc(run.Warnings, hasCode(spec.CauseOldWorker))
	if run.Device == spec.DeviceCUDA || soakOf(run) > 0 {
		warnOfOldWorker(run, nodes, wire.RevisionDiagnosis,
			"its worker is too old for a soak and for the tests of GPUs, rails and NVLink domains, so no node gets those",
			"Upgrade ringside and ringside-cuda on every node, and diagnose again.")
	}
}

// addDiagnosisPart takes a part of a diagnosis's result. After the last, any suspect fails the attempt.
func (w *attemptWrite) addDiagnosisPart(health Health, part wire.DiagnosisPart) error {
	if w.run.Kind != spec.KindDiagnose || w.run.Suspects != nil {
		return nil
	}
	w.run.Diagnosis = part.Join(w.run.Diagnosis)
	if part.More {
		return w.tx.SaveRun(w.run)
	}
	if err := w.blameDropped(); err != nil {
		return err
	}
	if err := w.excuseSharedNodes(); err != nil {
		return err
	}
	if err := w.clearPassedNodes(); err != nil {
		return err
	}
	return w.blameSuspects(health, w.run.Diagnosis)
}

// clearPassedNodes withdraws what earlier diagnoses found of the nodes that have passed this one.
func (w *attemptWrite) clearPassedNodes() error {
	passed := map[string]bool{}
	for _, found := range w.run.Diagnosis.Nodes {
		passed[found.Name] = found.Verdict == spec.VerdictPassed
	}
	nodes, err := w.tx.AttemptNodes(w.attempt.ID)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		if node.Diagnosed == nil || !passed[node.Name] {
			continue
		}
		allocation, err := w.tx.Allocation(w.attempt.ID, node.Name)
		if err != nil {
			return err
		}
		if !isAsThorough(w.run, &node, len(allocation.Slots)) {
			continue
		}
		node.Diagnosed = nil
		if err := w.tx.SaveNode(&node); err != nil {
			return err
		}
		event := spec.NodeEvent{Type: spec.NodeEventCleared, Code: spec.CauseBadNode, Text: fmt.Sprintf("it passed the diagnosis in run %d", w.run.ID)}
		if err := w.tx.AddNodeEvent(node.Name, event); err != nil {
			return err
		}
	}
	return nil
}

// isAsThorough reports whether a diagnosis that had so many of a node's slots could have found what an earlier one did.
func isAsThorough(run *store.Run, node *store.Node, slots int) bool {
	const nodesToLocateAFault = 3
	earlier := node.Diagnosed
	if earlier.Device == spec.DeviceCUDA && (run.Device != spec.DeviceCUDA || slots < node.Slots) {
		return false
	}
	return run.Spec.Nodes >= min(earlier.Nodes, nodesToLocateAFault) && soakOf(run) >= earlier.Soak
}

func soakOf(run *store.Run) spec.Duration {
	if run.Spec.Diagnose == nil {
		return 0
	}
	return run.Spec.Diagnose.Soak
}

// hasInjectedFault reports whether a rank of a run's node, at the given place, was told to miscompute.
func hasInjectedFault(run *store.Run, place int) bool {
	options := run.Spec.Diagnose
	if options == nil || options.InjectWrong == nil {
		return false
	}
	rank := *options.InjectWrong
	return run.Spec.RanksBefore(place) <= rank && rank < run.Spec.RanksBefore(place+1)
}

// blameSuspects acts on the result of a diagnosis or a preflight check.
func (w *attemptWrite) blameSuspects(health Health, result *spec.Diagnosis) error {
	suspects, cause := diagnosis.Blame(result)
	w.run.Suspects = &suspects
	if cause == nil {
		return w.tx.SaveRun(w.run)
	}
	for _, node := range result.Nodes {
		switch node.Verdict {
		case spec.VerdictPassed:
		case spec.VerdictUndecided:
			avoid(&w.run.Retry, node.Name)
		default:
			if err := w.suspect(health, node, cause.Advice); err != nil {
				return err
			}
		}
	}
	for _, link := range suspects.Links {
		avoid(&w.run.Retry, link[1])
	}
	if err := w.tx.SaveRun(w.run); err != nil {
		return err
	}
	return w.fail(*cause)
}

// suspect reports what the run found of a node, and keeps its next attempt off that node.
func (w *attemptWrite) suspect(health Health, found spec.NodeVerdict, advice string) error {
	allocation, err := w.tx.Allocation(w.attempt.ID, found.Name)
	if errors.Is(err, store.ErrNotFound) {
		return nil // a rank speaks only for its own attempt's nodes
	}
	if err != nil {
		return err
	}
	avoid(&w.run.Retry, found.Name)
	finding := spec.Finding{Code: spec.CauseBadNode, Detail: fmt.Sprintf("run %d found it %s", w.run.ID, diagnosis.Describe(found)), Advice: advice}
	drill := found.Verdict == spec.VerdictWrong && hasInjectedFault(w.run, allocation.Place)
	if drill {
		finding.Detail += ", in a fire drill"
	}
	suspicion := Suspicion{
		Node:      found.Name,
		Finding:   finding,
		Diagnosed: &store.Diagnosed{Finding: finding, Device: w.run.Device, Nodes: w.run.Spec.Nodes, Soak: soakOf(w.run), Drill: drill},
		Drain:     w.run.Spec.Preflight || w.run.Spec.Drains(),
	}
	// A member's env can make a GPU look broken in a preflight check. The breaker limits drains, but not withheld GPUs.
	trusted := w.run.Spec.Drains() || len(w.run.Spec.Env) == 0
	if trusted && (found.Verdict == spec.VerdictWrong || found.Verdict == spec.VerdictDead) {
		suspicion.BrokenGPU = found.GPU
	}
	return health.Suspect(w.tx, suspicion)
}

// blameFailure makes a suspect of the node on which a diagnosis or a preflight check could not even run.
func (w *attemptWrite) blameFailure(health Health) error {
	cause := w.attempt.Cause
	hasNoResult := w.inPreflight() || (w.run.Kind == spec.KindDiagnose && w.run.Suspects == nil)
	if cause == nil || !hasNoResult || !verdict.BlamesHardware(cause) {
		return nil
	}
	w.run.Suspects = &spec.Suspects{Nodes: []string{cause.Node}, Links: [][]string{}}
	return w.suspect(health, spec.NodeVerdict{Name: cause.Node, Verdict: spec.VerdictDead, Detail: cause.Evidence}, cause.Advice)
}

func (w *attemptWrite) inPreflight() bool { return w.run.Spec.Preflight && w.attempt.Held }
