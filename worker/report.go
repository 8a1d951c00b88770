package worker

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"ringside/wire"
)

// routineDelay delays a report that nothing waits for, so that a short run's start and end fit in one report.
const routineDelay = 50 * time.Millisecond

func (w *worker) report() []wire.AllocationStatus {
	w.mu.Lock()
	defer w.mu.Unlock()
	statuses := make([]wire.AllocationStatus, len(w.allocations))
	for i, allocation := range w.allocations {
		statuses[i] = allocation.Status()
	}
	return statuses
}

// reporter sends one session's reports. The server keeps what it knew of any allocation that a report leaves out.
type reporter struct {
	session *session
	last    []byte
	// routine fires when the allocations that could wait are due.
	routine <-chan time.Time
}

func (r *reporter) sendAll(allocations []wire.AllocationStatus) error {
	r.routine = nil
	return r.send(allocations)
}

func (r *reporter) sendUrgent(allocations []wire.AllocationStatus) error {
	if r.routine == nil {
		r.routine = time.After(routineDelay)
	}
	urgent := slices.DeleteFunc(allocations, canWait)
	if len(urgent) == 0 {
		return nil
	}
	return r.send(urgent)
}

// canWait reports whether an allocation's status holds nothing for the server to act on.
func canWait(allocation wire.AllocationStatus) bool {
	return !allocation.Done && !allocation.Ready && allocation.Cause == nil &&
		!slices.ContainsFunc(allocation.Processes, func(p wire.ProcessStatus) bool { return p.Exit != nil && p.Exit.Code != 0 })
}

// send splits a report that would not fit one frame.
func (r *reporter) send(allocations []wire.AllocationStatus) error {
	frame, err := json.Marshal(wire.FromWorker{Report: &wire.Report{Allocations: allocations}})
	if err != nil {
		return err
	}
	if bytes.Equal(frame, r.last) {
		return nil
	}
	if half := len(allocations) / 2; len(frame) > wire.MaxMessageBytes && half > 0 {
		if err := r.send(allocations[:half]); err != nil {
			return err
		}
		return r.send(allocations[half:])
	}
	r.last = frame
	return r.session.writeFrame(frame)
}
