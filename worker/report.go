package worker

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"ringside/wire"
)

// routineDelay puts off a report that nothing waits for, so that a short run's start and end are one.
const routineDelay = 50 * time.Millisecond

func (w *worker) report() []wire.ShareStatus {
	w.mu.Lock()
	defer w.mu.Unlock()
	statuses := make([]wire.ShareStatus, len(w.shares))
	for i, s := range w.shares {
		statuses[i] = s.status()
	}
	return statuses
}

// status needs the lock.
func (s *share) status() wire.ShareStatus {
	status := wire.ShareStatus{AttemptID: s.id, Ready: s.ready, FailedCheck: s.failedCheck, Warnings: s.warnings, Done: s.done,
		Cause: s.state.Cause, NodeFault: s.nodeFault, Quiet: s.quiet}
	if s.done {
		status.Held = s.held
	}
	if s.done && len(s.clues.Stacks)+len(s.clues.Ignored) > 0 {
		status.Clues = new(s.clues)
	}
	for _, p := range s.state.Processes {
		status.Processes = append(status.Processes, wire.ProcessStatus{ID: p.ID, PID: p.Identity.PID, Exit: p.Exit})
	}
	return status
}

// reporter sends one session's reports. The server keeps what it knew of any share that a report leaves out.
type reporter struct {
	session *session
	last    []byte
	// routine fires when the shares that could wait are due.
	routine <-chan time.Time
}

func (r *reporter) sendAll(shares []wire.ShareStatus) error {
	r.routine = nil
	return r.send(shares)
}

func (r *reporter) sendUrgent(shares []wire.ShareStatus) error {
	if r.routine == nil {
		r.routine = time.After(routineDelay)
	}
	urgent := slices.DeleteFunc(shares, canWait)
	if len(urgent) == 0 {
		return nil
	}
	return r.send(urgent)
}

// canWait reports whether a share's status holds nothing for the server to act on.
func canWait(share wire.ShareStatus) bool {
	return !share.Done && !share.Ready && share.Cause == nil &&
		!slices.ContainsFunc(share.Processes, func(p wire.ProcessStatus) bool { return p.Exit != nil && p.Exit.Code != 0 })
}

// send splits a report that would not fit one frame.
func (r *reporter) send(shares []wire.ShareStatus) error {
	frame, err := json.Marshal(wire.FromWorker{Report: &wire.Report{Shares: shares}})
	if err != nil || bytes.Equal(frame, r.last) {
		return err
	}
	if half := len(shares) / 2; len(frame) > wire.MaxMessageBytes && half > 0 {
		if err := r.send(shares[:half]); err != nil {
			return err
		}
		return r.send(shares[half:])
	}
	r.last = frame
	return r.session.writeFrame(frame)
}
