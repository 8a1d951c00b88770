package scheduler

import (
	"errors"
	"fmt"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
	"ringside/verdict/diagnosis"
	"ringside/wire"
)

// Diagnosed takes a part of a diagnosis's result. After the last, any suspect fails the attempt.
func Diagnosed(tx *store.Tx, attemptID string, part wire.DiagnosisPart) error {
	l, err := loadLife(tx, attemptID)
	if err != nil || l.run.Kind != spec.KindDiagnose {
		return err
	}
	if l.run.Diagnosis = part.Join(l.run.Diagnosis); part.More {
		return tx.SaveRun(l.run)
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
		if node.Verdict == spec.VerdictUndecided {
			l.avoid(node.Name)
		} else if node.Verdict != spec.VerdictPassed {
			if err := l.suspect(node.Name, diagnosis.Describe(node), cause.Advice); err != nil {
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
func (l *life) suspect(name, what, advice string) error {
	if _, err := l.tx.Share(l.attempt.ID, name); errors.Is(err, store.ErrNotFound) {
		return nil // a rank speaks only for its own attempt's nodes
	} else if err != nil {
		return err
	}
	node, err := l.tx.Node(name)
	if err != nil {
		return err
	}
	l.avoid(name)
	finding := spec.Finding{Code: spec.CauseBadNode, Detail: fmt.Sprintf("run %d found it %s", l.run.ID, what), Advice: advice}
	if err := noteFinding(l.tx, name, spec.NodeEventFinding, finding); err != nil || !l.run.Spec.Preflight && !l.run.Spec.Drains() {
		return err
	}
	return drainAutomatically(l.tx, node, finding)
}

// blameFailure makes a suspect of the node on which a check could not even run.
func (l *life) blameFailure(cause *spec.Cause) error {
	preflight := l.inPreflight()
	if cause == nil || !preflight && (l.run.Kind != spec.KindDiagnose || l.run.Suspects != nil) || !verdict.BlamesHardware(cause) {
		return nil
	}
	l.run.Suspects = &spec.Suspects{Nodes: []string{cause.Node}, Links: [][]string{}}
	return l.suspect(cause.Node, fmt.Sprintf("%s (%s)", spec.VerdictDead, cause.Evidence), cause.Advice)
}

func (l *life) inPreflight() bool { return l.run.Spec.Preflight && l.attempt.Held }

func (l *life) avoid(node string) { avoid(&l.run.Retry, node) }

func (l *life) failNode(_ store.Share, cause spec.Cause) error { return l.fail(cause) }
