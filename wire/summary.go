package wire

import "ringside/spec"

// NodeSummary is what a node sees of its world ranks now. It travels in a [Batch], and replaces the one before.
type NodeSummary struct {
	Ranks []RankReport `cbor:"1,keyasint,omitempty"`
	// Stacks has each distinct stack once, innermost frame first. It holds those of ranks that have stood still
	// for a few seconds or are gone, and of all ranks for a while after they were asked for.
	Stacks [][]spec.StackFrame `cbor:"2,keyasint,omitempty"`
	// StacksAsked is the [Asks.Stacks] that Stacks answers, or 0.
	StacksAsked int64 `cbor:"3,keyasint,omitempty"`
	// Off has the error of each part that has turned itself off in any of the node's probes.
	Off map[string]string `cbor:"4,keyasint,omitempty"`
}

// Liveness is the state of a rank's process.
type Liveness string

// The states of a rank's process. In all but the first, the rest of its report is the last that its probe wrote.
const (
	Reporting Liveness = ""
	// Spinning is a process that uses the CPU while its probe is silent, as when C code holds the GIL.
	Spinning Liveness = "spinning"
	// Silent is a process that sleeps while its probe is silent.
	Silent Liveness = "silent"
	// Stopped is a process that a signal or a debugger has stopped.
	Stopped Liveness = "stopped"
	// Gone is a process that has ended.
	Gone Liveness = "gone"
)

// RankReport is one world rank. Its probe fills the fields that have a JSON name, and the worker the others.
type RankReport struct {
	WorldRank int `json:"world_rank" cbor:"1,keyasint"`
	// WorldSize is that of its default process group, or 0 if it has none.
	WorldSize int `json:"world_size" cbor:"2,keyasint,omitempty"`
	// Step counts its optimizer steps.
	Step int64 `json:"step" cbor:"3,keyasint,omitempty"`
	// StillSeconds is how long Step and Groups have not changed. The worker adds the time since the probe wrote it.
	StillSeconds float32         `json:"still_seconds" cbor:"4,keyasint,omitempty"`
	Groups       []GroupPosition `json:"groups" cbor:"5,keyasint,omitempty"`
	// Waiting says that its stack is inside a call that waits for other ranks.
	Waiting   bool             `json:"waiting" cbor:"6,keyasint,omitempty"`
	Pace      *Pace            `json:"pace" cbor:"7,keyasint,omitempty"`
	Nonfinite *Nonfinite       `json:"nonfinite" cbor:"8,keyasint,omitempty"`
	Profile   *ProfileProgress `json:"profile" cbor:"9,keyasint,omitempty"`
	// CheckedStep is the last step whose gradients it has checked.
	CheckedStep int64 `json:"checked_step" cbor:"10,keyasint,omitempty"`
	// WaitedSeconds is how long it had waited for other ranks when its probe last wrote, or when the call failed.
	WaitedSeconds float32 `json:"waited_seconds" cbor:"14,keyasint,omitempty"`
	Ending        Ending  `json:"ending" cbor:"15,keyasint,omitempty"`
	// Scattered is its latest NaN that went into a reduce-scatter, and was not in its own shard at the update.
	// It counts only if another rank's Nonfinite is of the same step.
	Scattered *Nonfinite `json:"scattered" cbor:"11,keyasint,omitempty"`

	// Process is the number of the process that it is or descends from. It is nil for one that an exec session started.
	Process  *int     `json:"-" cbor:"16,keyasint,omitempty"`
	Liveness Liveness `json:"-" cbor:"17,keyasint,omitempty"`
	// Stack is a place in [NodeSummary.Stacks], from 1, or 0 for none.
	Stack int `json:"-" cbor:"18,keyasint,omitempty"`
	// StackIsOld says that the stack is the probe's last, and the process has run on since.
	StackIsOld bool `json:"-" cbor:"19,keyasint,omitempty"`
	// Sampled says that it has no probe, so all comes from py-spy. StillSeconds is then how long its stack has not changed,
	// while it was idle or in a call that waits for other ranks.
	Sampled bool `json:"-" cbor:"20,keyasint,omitempty"`
	// MayWait says that a sampled rank may be waiting for its GPU, and so for other ranks, in a line of its own.
	MayWait bool `json:"-" cbor:"21,keyasint,omitempty"`
}

// ProfileProgress is how a rank's part of a [ProfileAsk] ended. The worker passes it on once the trace is uploaded.
type ProfileProgress struct {
	Number int `json:"number" cbor:"1,keyasint"`
	// Artifact is the trace's name among the artifacts. It is empty if there is an Error.
	Artifact string `json:"artifact" cbor:"2,keyasint,omitempty"`
	Error    string `json:"error" cbor:"3,keyasint,omitempty"`
}
