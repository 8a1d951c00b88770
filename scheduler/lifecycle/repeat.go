package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"ringside/formats/runlog"
	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

const (
	maxRememberedErrors = 8
	// timesInPlace is how often an error comes before it ends a run that cannot try other nodes.
	timesInPlace = 3
)

// failurePoint is where an attempt failed, as far as restarts need to know.
type failurePoint struct {
	reached store.Reach
	// signature is empty unless the run has restart_on: faults, and the failure may be the program's own.
	signature string
	// nodes has one or two of those that showed the error, or none if that is unknown.
	nodes []string
	// canMove says that a restart could try another node in their place.
	canMove bool
}

// locateFailure is zero unless the attempt has failed and its run has restarts left.
func (j *judgement) locateFailure(ctx context.Context) (point failurePoint, err error) {
	cause := j.attempt.Cause
	if cause == nil || j.run.Retry.Restarts >= j.run.Spec.MaxRestarts {
		return point, nil
	}
	for _, rank := range j.last.snapshot.Ranks {
		point.reached.Counted = max(point.reached.Counted, rank.Step)
	}
	if j.run.Spec.RestartOn == spec.RestartOnFaults && verdict.IsProgramError(cause) {
		process, logged := j.loggedFailure(cause)
		point.signature = verdict.ErrorSignature(cause, j.raisedAt(ctx, process, logged))
		point.nodes = j.nodesThatShow(cause, logged)
	}
	err = j.manager.Store.View(ctx, func(r store.Reader) (err error) {
		point.reached.Step, err = r.LastStep(j.attempt)
		if err != nil || len(point.nodes) == 0 || len(j.run.Retry.Errors) == 0 {
			return err
		}
		point.canMove, err = j.hasOtherNode(r)
		return err
	})
	return point, err
}

// loggedFailure finds the line that a cause quotes, and a process that printed it. It is nil if there is none.
func (j *judgement) loggedFailure(cause *spec.Cause) (process int, logged *runlog.Failure) {
	for process, reading := range j.readings {
		if reading == nil || cause.Rank != nil && *cause.Rank != process {
			continue
		}
		if logged := reading.Failures.Cause(); logged != nil && strings.Contains(cause.Evidence, logged.Evidence) {
			return process, logged
		}
	}
	return 0, nil
}

// raisedAt is the place in the code of a logged exception, or empty. A log that cannot be read costs at most a restart.
func (j *judgement) raisedAt(ctx context.Context, process int, logged *runlog.Failure) string {
	const enough, patience = 256 << 10, 5 * time.Second
	if logged == nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	tail, err := j.logTail(ctx, process, enough)
	if err != nil {
		return ""
	}
	return verdict.RaisedAt(tail, logged.Evidence)
}

func (j *judgement) nodesThatShow(cause *spec.Cause, logged *runlog.Failure) (nodes []string) {
	if cause.Node != "" {
		return []string{cause.Node}
	}
	if logged == nil || j.run.Spec.Launch == spec.LaunchLeader && len(j.tasks) == 0 {
		return nil
	}
	for process, reading := range j.readings {
		if reading == nil {
			continue
		}
		if other := reading.Failures.Cause(); other != nil && other.SameAs(logged) {
			nodes = withNode(nodes, j.process(process).Node)
		}
	}
	return nodes
}

// withNode adds to a list of different nodes. Two are enough to show that an error is not one node's.
func withNode(nodes []string, node string) []string {
	if len(nodes) == 2 || slices.Contains(nodes, node) {
		return nodes
	}
	return append(nodes, node)
}

// hasOtherNode reports whether any node outside the attempt could take a part of the run, now or once it is free.
func (j *judgement) hasOtherNode(r store.Reader) (bool, error) {
	nodes, err := r.Nodes()
	if err != nil {
		return false, err
	}
	own := make(map[string]bool, len(j.allocations))
	for _, allocation := range j.allocations {
		own[allocation.Node] = true
	}
	s := &j.run.Spec
	return slices.ContainsFunc(nodes, func(n store.Node) bool {
		state, _ := n.State()
		hasDevice := j.run.Device == spec.DeviceCPU || n.Device == j.run.Device
		empty := placement.Node{Device: n.Device, Slots: n.Slots, Offered: n.Offered}
		return !own[n.Name] && state == spec.NodeReady && hasDevice && empty.CouldHold(s, j.run.Device) && s.Admits(n.Name, n.Labels)
	}), nil
}

// isSamePoint reports whether an attempt came no further than an earlier one. A steady
// attempt may have, since not every program shows its steps or numbers them from its checkpoint.
func isSamePoint(before, now store.Reach, steady bool) bool {
	switch {
	case before.Step > 0 || now.Step > 0:
		return now.Step == before.Step || now.Step < before.Step && !steady
	case before.Counted > 0 || now.Counted > 0:
		// The probe's last count may be a moment old.
		most := max(before.Counted, now.Counted)
		return most-min(before.Counted, now.Counted) <= most/20
	}
	return !steady
}

// madeProgress reports whether an attempt trained beyond the one before.
func madeProgress(before, now store.Reach) bool {
	return now != store.Reach{} && !isSamePoint(before, now, false)
}

// noteError remembers an error of the program's own, and returns its record.
func noteError(retry *store.Retry, point failurePoint, steady bool) store.ProgramError {
	record := store.ProgramError{Signature: point.signature, Reached: point.reached}
	if i := slices.IndexFunc(retry.Errors, func(e store.ProgramError) bool { return e.Signature == point.signature }); i >= 0 {
		if isSamePoint(retry.Errors[i].Reached, point.reached, steady) {
			record = retry.Errors[i]
		}
		retry.Errors = slices.Delete(retry.Errors, i, i+1)
	}
	record.Times++
	for _, node := range point.nodes {
		record.Nodes = withNode(record.Nodes, node)
	}
	retry.Errors = append(retry.Errors[max(len(retry.Errors)+1-maxRememberedErrors, 0):], record)
	return record
}

// endsForRepeatedError applies restart_on: faults. If the run must end, the attempt's reason and advice say why.
func (w *attemptWrite) endsForRepeatedError(steady bool) bool {
	if w.failure.signature == "" {
		return false
	}
	record := noteError(&w.run.Retry, w.failure, steady)
	var where string
	switch {
	case record.Times >= 2 && len(record.Nodes) == 2:
		where = ", on " + strings.Join(record.Nodes, " and ")
	case record.Times < timesInPlace || w.failure.canMove:
		return false
	case len(record.Nodes) == 1:
		where = ", on " + record.Nodes[0] + ", and there is no other node to try"
	}
	point := "at the same point"
	if record.Reached.Step > 0 {
		point += fmt.Sprintf(" (step %d)", record.Reached.Step)
	}
	why := fmt.Sprintf("the same error repeated %s in %d attempts%s", point, record.Times, where)
	w.attempt.Reason += "; not restarted again (restart_on: faults), since " + why
	advice := "The run was not restarted again, since " + why + ". Fix the program, or set restart_on: any."
	w.attempt.Cause.Advice = strings.TrimSpace(w.attempt.Cause.Advice + " " + advice)
	return true
}
