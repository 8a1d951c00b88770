package scheduler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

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
	placed, err := l.tx.WasPlacedOn(l.attempt.ID, name)
	if err != nil || !placed { // a rank speaks only for its own attempt's nodes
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

// TimerUser owns the diagnoses that the server starts.
const TimerUser = "ringside"

// DiagnoseIdle queues, once in each period, a diagnosis of each kind of idle node. It gives way to any other run.
func (s *Scheduler) DiagnoseIdle(ctx context.Context, period time.Duration) error {
	return s.lead(ctx, func(tx *store.Tx) error {
		// One that was preempted, or lost a node to another run, would wait for nodes that are no longer idle.
		queued, err := tx.Runs(store.RunFilter{States: []spec.State{spec.Queued}})
		for i := 0; i < len(queued) && err == nil; i++ {
			if run := &queued[i]; run.UserName == TimerUser && run.Kind == spec.KindDiagnose && (run.Attempt > 0 || tx.Now > run.CreatedAt.Add(time.Minute)) {
				err = cancel(tx, run, "its nodes are no longer idle")
			}
		}
		if err != nil {
			return err
		}
		nodes, err := tx.Nodes("", -1)
		idle := map[spec.DeviceKind][]spec.Node{}
		for _, node := range nodes {
			if n := node.Describe(); n.State == spec.NodeReady && n.Connected && n.Slots > 0 && n.Free == n.Slots {
				idle[n.Device] = append(idle[n.Device], n)
			}
		}
		for _, device := range slices.Sorted(maps.Keys(idle)) {
			if err == nil && (device == spec.DeviceCPU || device == spec.DeviceCUDA) {
				err = diagnoseOnce(tx, fmt.Sprint(device, "-", tx.Now.Time().Truncate(period).UnixMilli()), idle[device])
			}
		}
		return err
	})
}

func diagnoseOnce(tx *store.Tx, key string, nodes []spec.Node) error {
	if _, err := tx.RunByRequestKey(TimerUser, key); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	doc, err := spec.Parse([]byte("{kind: diagnose, name: idle nodes, priority: -1000000, preemptible: true, grace: 2s, diagnose: {drain: true}}"),
		spec.WholeNodes(nodes[:min(len(nodes), spec.MaxDiagnosedNodes)])...)
	if err == nil {
		_, err = submit(tx, TimerUser, doc, key)
	}
	return err
}
