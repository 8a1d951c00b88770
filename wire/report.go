package wire

import (
	"time"

	"ringside/spec"
)

// Report has allocations that a worker holds. The server keeps what it knew of any others.
type Report struct {
	Allocations []AllocationStatus `json:"shares"`
}

// AllocationStatus is what has become of an allocation.
type AllocationStatus struct {
	AttemptID string `json:"attempt_id"`
	// Processes leaves out those that have neither started nor failed to.
	Processes []ProcessStatus `json:"processes,omitempty"`
	// Ready says that the inputs are in place and the spec's requires are met. It is needed only under Hold.
	Ready bool `json:"ready,omitempty"`
	// FailedCheck is the result of a preflight check that found a fault. The first node reports it.
	FailedCheck *spec.Diagnosis `json:"failed_check,omitempty"`
	// Warnings are those of a preflight check, and what the worker sees of the ranks.
	Warnings []spec.Cause `json:"warnings,omitempty"`
	// Done says that no process of the allocation is left or will start, that all its
	// output is acknowledged and that its artifacts are stored. It frees the slots.
	Done bool `json:"done,omitempty"`
	// Cause is a failure of the allocation as a whole, such as an input that cannot be
	// fetched or a supervisor that died.
	Cause *spec.Cause `json:"cause,omitempty"`
	// NodeFault says that the node itself made the allocation fail.
	NodeFault *spec.Cause `json:"node_fault,omitempty"`
	// Quiet says that no process has written anything for the spec's stall_timeout.
	Quiet bool `json:"quiet,omitempty"`
	// Held comes with Done. It is all that the node now holds for the run, if it holds or held anything.
	Held *spec.HeldFiles `json:"held,omitempty"`
	// Clues come with Done.
	Clues *Clues `json:"clues,omitempty"`
	// Images has those that the allocation has asked for, each with its progress until the node has it.
	Images []spec.RunImage `json:"images,omitempty"`
}

// ProcessStatus is one process that started, or failed to.
type ProcessStatus struct {
	ID   int   `json:"id"`
	PID  int   `json:"pid,omitempty"`
	Exit *Exit `json:"exit,omitempty"`
}

// Exit is how a process ended.
type Exit struct {
	Code   int       `json:"code"`             // 128 plus the number, for a signal
	Signal string    `json:"signal,omitempty"` // such as SIGKILL
	At     time.Time `json:"at"`
	// Stopped says that it had been told to stop before it ended.
	Stopped bool `json:"stopped,omitempty"`
	// Signalled says that a process on its node had been sent the spec's signal before it ended.
	Signalled bool `json:"signalled,omitempty"`
	// LogBytes is the length of its log when it ended.
	LogBytes int64 `json:"log_bytes,omitempty"`
	// Cause is set when the worker knows more than the code says, as when the
	// program does not exist.
	Cause *spec.Cause `json:"cause,omitempty"`
}
