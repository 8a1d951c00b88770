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
	old := slices.IndexFunc(nodes, func(n *store.Node) bool { return n.Revision < wire.RevisionDiagnosis })
	soaks := run.Spec.Diagnose != nil && run.Spec.Diagnose.Soak > 0
	if old >= 0 && (run.Device == spec.DeviceCUDA || soaks) {
		run.Warnings = append(run.Warnings, spec.Cause{
			Code:     spec.CauseOldWorker,
			Node:     nodes[old].Name,
			Attempt:  run.Attempt,
			Evidence: "its worker is too old for a soak and for the tests of GPUs, rails and NVLink domains, so no node gets those",
			Advice:   "Upgrade ringside and ringside-cuda on every node, and diagnose again.",
		})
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
	return w.blameSuspects(health, w.run.Diagnosis)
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
	_, err := w.tx.Allocation(w.attempt.ID, found.Name)
	if errors.Is(err, store.ErrNotFound) {
		return nil // a rank speaks only for its own attempt's nodes
	}
	if err != nil {
		return err
	}
	avoid(&w.run.Retry, found.Name)
	suspicion := Suspicion{
		Node:    found.Name,
		Finding: spec.Finding{Code: spec.CauseBadNode, Detail: fmt.Sprintf("run %d found it %s", w.run.ID, diagnosis.Describe(found)), Advice: advice},
		Drain:   w.run.Spec.Preflight || w.run.Spec.Drains(),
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
