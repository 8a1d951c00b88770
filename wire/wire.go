// Package wire holds the messages between server, worker and rank.
//
// A worker dials [ConnectPath] and sends [Hello]; the server answers [Welcome]
// or a refusal. From then on the two reconcile. The server sends the whole
// [Assignment] whenever it changes, and the worker the whole [Report]; both are
// sent afresh on every connection. Output travels by offset and is acknowledged
// once it is committed. Every message is one JSON text frame, and a field or
// message that the reader does not know is ignored.
package wire

import (
	"time"

	"ringside/spec"
)

// Version is the worker protocol that this build speaks.
const Version = 1

// MaxMessageBytes bounds one frame in either direction.
const MaxMessageBytes = 16 << 20

// FromWorker is one frame from a worker. With no field set it is a heartbeat.
type FromWorker struct {
	Hello  *Hello   `json:"hello,omitempty"`
	Report *Report  `json:"report,omitempty"`
	Output []Output `json:"output,omitempty"`
}

// FromServer is one frame from the server. With no field set it is a heartbeat.
type FromServer struct {
	Welcome *Welcome `json:"welcome,omitempty"`
	// Refusal says why the server will not have this worker. Trying again does not help.
	Refusal    string      `json:"refusal,omitempty"`
	Assignment *Assignment `json:"assignment,omitempty"`
	// Acks answers one frame of Output, entry for entry. If the server cannot
	// store a frame it closes the connection instead.
	Acks []Ack `json:"acks,omitempty"`
}

// Hello registers a node.
type Hello struct {
	Protocol int    `json:"protocol"`
	Name     string `json:"name"`
	// WorkerID is drawn once for each data folder. It tells a worker that came
	// back from a second one that took the same name.
	WorkerID string            `json:"worker_id"`
	Version  string            `json:"version"`
	Address  string            `json:"address"` // a host or IP, with no port
	Device   spec.DeviceKind   `json:"device"`
	Slots    int               `json:"slots"` // on a GPU node, slot i is Devices[i]
	Devices  []spec.Device     `json:"devices,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	Health   []spec.Finding    `json:"health,omitempty"`
}

// Welcome accepts a worker.
type Welcome struct {
	// Heartbeat is how often each side sends a frame. Either side hangs up after
	// [MissedHeartbeats] of silence.
	Heartbeat time.Duration `json:"heartbeat"`
}

// MissedHeartbeats is how many heartbeats may pass before a connection is given up.
const MissedHeartbeats = 4

// Assignment is every share that should exist on a node. The worker ends and
// forgets any other.
type Assignment struct {
	Shares []Share `json:"shares"`
}

// Share is one node's part of an attempt. It stays in the assignment until the
// server has stored a report that it is done.
type Share struct {
	// AttemptID is unique across databases, and safe as a file name.
	AttemptID string          `json:"attempt_id"`
	RunID     string          `json:"run_id"`
	Attempt   int             `json:"attempt"`
	Spec      spec.Spec       `json:"spec"`
	Device    spec.DeviceKind `json:"device"` // never auto
	Processes []Process       `json:"processes"`
	// Started says that this node once reported a process of the share as
	// started. A worker with no record of it must fail it, not start it again.
	Started bool `json:"started,omitempty"`
	// Stop asks for SIGTERM, the spec's grace, and SIGKILL.
	Stop bool `json:"stop,omitempty"`
}

// Process is one program to run. A share's list can grow.
type Process struct {
	ID        int   `json:"id"` // unique in the attempt
	Rank      int   `json:"rank"`
	LocalRank int   `json:"local_rank"`
	Slots     []int `json:"slots"`
	// Command is the user's program. When it is zero, the process is a built-in rank.
	Command spec.Command `json:"command,omitzero"`
	// Env is laid over the worker's environment and the spec's; Defaults go under both.
	Env      map[string]string `json:"env,omitempty"`
	Defaults map[string]string `json:"defaults,omitempty"`
}

// Report is every share that a worker holds.
type Report struct {
	Shares []ShareStatus `json:"shares"`
}

// ShareStatus is what has become of a share.
type ShareStatus struct {
	AttemptID string `json:"attempt_id"`
	// Processes leaves out those that have neither started nor failed to.
	Processes []ProcessStatus `json:"processes,omitempty"`
	// Done says that no process of the share is left or will start, that all its
	// output is acknowledged and that its artifacts are stored. It frees the slots.
	Done bool `json:"done,omitempty"`
	// Cause is a failure of the share as a whole, such as an input that cannot be
	// fetched, a supervisor that died or an artifact that was refused.
	Cause *spec.Cause `json:"cause,omitempty"`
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
	// Cause is set when the worker knows more than the code says, as when the
	// program does not exist.
	Cause *spec.Cause `json:"cause,omitempty"`
}
