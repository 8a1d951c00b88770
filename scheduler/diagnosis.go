package scheduler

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
	run.Warnings = slices.DeleteFunc(run.Warnings, func(w spec.Cause) bool { return w.Code == spec.CauseOldWorker })
	old := slices.IndexFunc(nodes, func(n *store.Node) bool { return n.Revision < wire.RevisionDiagnosis })
	soaks := run.Spec.Diagnose != nil && run.Spec.Diagnose.Soak > 0
	if old >= 0 && (run.Device == spec.DeviceCUDA || soaks) {
		run.Warnings = append(run.Warnings, spec.Cause{Code: spec.CauseOldWorker, Node: nodes[old].Name,
			Evidence: "its worker is too old for a soak and for the tests of GPUs, rails and NVLink domains, so no node gets those",
			Advice:   "Upgrade ringside and ringside-cuda on every node, and diagnose again."})
	}
}

// Diagnosed takes a part of a diagnosis's result. After the last, any suspect fails the attempt.
func Diagnosed(tx *store.Tx, attemptID string, part wire.DiagnosisPart) error {
	l, err := loadLife(tx, attemptID)
	if err != nil || l.run.Kind != spec.KindDiagnose || l.run.Suspects != nil {
		return err
	}
	l.run.Diagnosis = part.Join(l.run.Diagnosis)
	if part.More {
		return tx.SaveRun(l.run)
	}
	if err := l.blameDropped(); err != nil {
		return err
	}
	return l.blame(l.run.Diagnosis)
}

// blame acts on the result of a diagnosis or a preflight check.
func (l *life) blame(d *spec.Diagnosis) error {
	suspects, cause := diagnosis.Blame(d)
	l.run.Suspects = &suspects
	if cause == nil {
		return l.tx.SaveRun(l.run)
	}
	for _, node := range d.Nodes {
		switch node.Verdict {
		case spec.VerdictPassed:
		case spec.VerdictUndecided:
			l.avoid(node.Name)
		default:
			if err := l.suspect(node, cause.Advice); err != nil {
				return err
			}
		}
	}
	for _, link := range suspects.Links {
		l.avoid(link[1])
	}
	if err := l.tx.SaveRun(l.run); err != nil {
		return err
	}
	return l.fail(*cause)
}

// suspect notes in a node's history what the run found, and drains it if the run asks for that.
func (l *life) suspect(found spec.NodeVerdict, advice string) error {
	if _, err := l.tx.Allocation(l.attempt.ID, found.Name); errors.Is(err, store.ErrNotFound) {
		return nil // a rank speaks only for its own attempt's nodes
	} else if err != nil {
		return err
	}
	node, err := l.tx.Node(found.Name)
	if err != nil {
		return err
	}
	l.avoid(node.Name)
	finding := spec.Finding{Code: spec.CauseBadNode, Detail: fmt.Sprintf("run %d found it %s", l.run.ID, diagnosis.Describe(found)), Advice: advice}
	if err := noteFinding(l.tx, node.Name, spec.NodeEventFinding, finding); err != nil || !l.run.Spec.Preflight && !l.run.Spec.Drains() {
		return err
	}
	// A member's env can make a GPU look broken in a preflight check, and only the breaker bounds the harm of that.
	trusted := l.run.Spec.Drains() || len(l.run.Spec.Env) == 0
	fatal := trusted && (found.Verdict == spec.VerdictWrong || found.Verdict == spec.VerdictDead)
	if slot := slices.IndexFunc(node.Devices, func(d spec.Device) bool { return found.GPU != nil && d.Index == *found.GPU }); fatal && slot >= 0 {
		finding.Slot = &slot
		finding.At = new(l.tx.Now.Time())
		addFault(node, finding)
		if err := l.tx.SaveNode(node); err != nil {
			return err
		}
	}
	return drainAutomatically(l.tx, node, finding)
}

// blameFailure makes a suspect of the node on which a check could not even run.
func (l *life) blameFailure(cause *spec.Cause) error {
	unjudged := l.inPreflight() || l.run.Kind == spec.KindDiagnose && l.run.Suspects == nil
	if cause == nil || !unjudged || !verdict.BlamesHardware(cause) {
		return nil
	}
	l.run.Suspects = &spec.Suspects{Nodes: []string{cause.Node}, Links: [][]string{}}
	return l.suspect(spec.NodeVerdict{Name: cause.Node, Verdict: spec.VerdictDead, Detail: cause.Evidence}, cause.Advice)
}

func (l *life) inPreflight() bool { return l.run.Spec.Preflight && l.attempt.Held }

func (l *life) avoid(node string) { avoid(&l.run.Retry, node) }
