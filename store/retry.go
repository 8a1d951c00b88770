package store

import "ringside/spec"

// Retry is what a run's failed attempts leave for its next.
type Retry struct {
	Restarts     int  `json:"restarts,omitempty"`      // of max_restarts
	PortClashes  int  `json:"port_clashes,omitempty"`  // since the last restart
	FailedChecks int  `json:"failed_checks,omitempty"` // preflight checks, since the last restart
	NodeFaults   int  `json:"node_faults,omitempty"`   // since the last restart
	Streak       int  `json:"streak,omitempty"`        // short attempts in a row
	NotBefore    Time `json:"not_before,omitempty"`
	// Requeues counts how often it has queued again at its time limit. The last time, RequeuedAt, is its place in the queue.
	Requeues   int  `json:"requeues,omitempty"`
	RequeuedAt Time `json:"requeued_at,omitempty"`
	// EligibleAt is its place in the queue, if it first had to wait for other runs.
	EligibleAt Time `json:"eligible_at,omitempty"`
	// TrainedOnTo is the last step of the attempt that was requeued last, if that trained on after its signal and exited with 0.
	TrainedOnTo int64 `json:"trained_on_to,omitempty"`
	// PartialSince is the first attempt that passed on the files of only some nodes, since the last steady one.
	PartialSince int `json:"partial_since,omitempty"`
	// Cancelled is the reason of a cancel that came while the run was stopping. It rules out another attempt.
	Cancelled string   `json:"cancelled,omitempty"`
	Avoid     []string `json:"avoid,omitempty"` // nodes that were lost or blamed, the latest last

	// HoldUntil is how long the queued run keeps the slots that its last attempt had on nodes outside Avoid.
	HoldUntil Time `json:"hold_until,omitempty"`
	// Blamed is the node that the last restart's cause named, if any.
	Blamed string `json:"blamed,omitempty"`
	// Reached is how far the last failed attempt came.
	Reached Reach `json:"reached,omitzero"`
	// Errors are the program's own latest errors, for restart_on: faults.
	Errors []ProgramError `json:"errors,omitempty"`

	// Loan is set if the current attempt started on slots that were reserved for a waiting run.
	Loan *Loan `json:"loan,omitempty"`

	// Straggler is the current attempt's, while on_straggler wants its node replaced.
	Straggler *Straggler `json:"straggler,omitempty"`
	// Replaced lists the stragglers whose nodes were replaced.
	Replaced []SlowRank `json:"replaced,omitempty"`
	// KeepsStragglers says that no more nodes are replaced.
	KeepsStragglers bool `json:"keeps_stragglers,omitempty"`

	// ClientSeen is when a shell's client last said that it is there.
	ClientSeen Time `json:"client_seen,omitempty"`

	// TestsSuspects marks a diagnosis that the server started because of another run's failure.
	TestsSuspects bool `json:"tests_suspects,omitempty"`
}

// Loan says whose reserved slots an attempt has, and by when it must have given them back.
type Loan struct {
	From  int64 `json:"from"`
	Until Time  `json:"until"`
}

// Reach is how far an attempt's training came. It is zero if the attempt showed no step.
type Reach struct {
	// Step is the last that the program reported.
	Step int64 `json:"step,omitempty"`
	// Counted is how many steps the probe saw. It starts over in each attempt, even in one that resumes.
	Counted int64 `json:"counted,omitempty"`
}

// ProgramError is an error that attempts have ended with, at one point of the training.
type ProgramError struct {
	// Signature is the same for errors that differ only in details such as process ids.
	Signature string   `json:"signature"`
	Reached   Reach    `json:"reached,omitzero"`
	Times     int      `json:"times"`
	Nodes     []string `json:"nodes,omitempty"` // some of those that it came on
}

// SlowRank says where a straggler was.
type SlowRank struct {
	Node      string `json:"node"`
	Place     int    `json:"place"`
	WorldRank *int   `json:"world_rank,omitempty"` // nil if several of the node's ranks were slow
}

// Straggler is a verdict that waits for a spare node, or has got one.
type Straggler struct {
	SlowRank
	Cause spec.Cause `json:"cause"`
	// Until, unless it is zero, is when the verdict is too old to act on.
	Until Time `json:"until,omitempty"`
	// Spare is set once the attempt has been told to stop. The run holds SpareSlots there.
	Spare      string `json:"spare,omitempty"`
	SpareSlots []int  `json:"spare_slots,omitempty"`
}

// SetClientSeen notes that a shell's client is there. It makes no frame, and wakes nobody.
func (tx *Tx) SetClientSeen(run *Run) error {
	run.Retry.ClientSeen = tx.Now
	return tx.db.Select("retry").Updates(run).Error
}
