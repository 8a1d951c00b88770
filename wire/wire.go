// Package wire holds the messages between server, worker and rank.
//
// A worker dials [ConnectPath] and sends [Hello]; the server answers [Welcome]
// or a refusal. From then on the two reconcile. The server sends the whole
// [Assignment] whenever it changes, and the worker the whole [Report]; both are
// sent afresh on every connection. Output travels in a [Batch], which a [Receipt] answers.
// Every other message is one JSON text frame, and a field or message that the reader
// does not know is ignored.
package wire

import (
	"time"

	"ringside/spec"
)

// MaxMessageBytes bounds one frame in either direction. A frame that cannot be read is skipped.
const MaxMessageBytes = 16 << 20

// FromWorker is one frame from a worker. With no field set it is a heartbeat.
type FromWorker struct {
	Hello  *Hello   `json:"hello,omitempty"`
	Report *Report  `json:"report,omitempty"`
	Output []Output `json:"output,omitempty"`
	// Condition replaces what the hello said of the node.
	Condition *Condition `json:"condition,omitempty"`
	// Discarded answers [Assignment.Discard].
	Discarded []string `json:"discarded,omitempty"`
	// Seen answers [Assignment.Markers], by path.
	Seen map[string]bool `json:"seen,omitempty"`
	// Telemetry has the latest readings. A key is a quantity's name, and after a colon its device.
	Telemetry map[string]float64 `json:"telemetry,omitempty"`
}

// FromServer is one frame from the server. With no field set it is a heartbeat.
type FromServer struct {
	Welcome *Welcome `json:"welcome,omitempty"`
	// Refusal says why the server will not have this worker. Trying again does not help.
	Refusal    string      `json:"refusal,omitempty"`
	Assignment *Assignment `json:"assignment,omitempty"`
	// Acks answers one frame of Output, entry for entry. If the server cannot
	// store a frame it closes the connection instead.
	Acks    []Ack    `json:"acks,omitempty"`
	Receipt *Receipt `json:"receipt,omitempty"`
	// Channels asks for the connection that carries terminals and tunnels.
	Channels *ChannelCall `json:"channels,omitempty"`
}

// Hello registers a node.
type Hello struct {
	Protocol int    `json:"protocol"`
	Revision int    `json:"revision,omitempty"`
	Name     string `json:"name"`
	// WorkerID is generated once for each data folder. It tells a worker that came
	// back from a second one that took the same name.
	WorkerID string            `json:"worker_id"`
	Version  string            `json:"version"`
	Address  string            `json:"address"` // a host or IP, with no port
	Device   spec.DeviceKind   `json:"device"`
	Slots    int               `json:"slots"` // on a GPU node, slot i is Devices[i]
	Devices  []spec.Device     `json:"devices,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	// Resources is the cores and memory that runs may have in all. A node that does not state both gets no run that asks for either.
	Resources spec.Resources `json:"resources,omitzero"`
	Condition
}

// Condition is what can change about a node while its worker runs.
type Condition struct {
	Health []spec.Finding `json:"health,omitempty"`
	// Withheld lists the slots that take no new run, such as a GPU with a foreign process on it. Health says why.
	Withheld []int `json:"withheld,omitempty"`
	// HeldBytes is the size of the files that the node holds for runs.
	HeldBytes int64 `json:"held_bytes,omitempty"`
}

// Welcome accepts a worker.
type Welcome struct {
	// Revision is the server's.
	Revision int `json:"revision,omitempty"`
	// Heartbeat is how often each side sends a frame. Either side hangs up after
	// [MissedHeartbeats] of silence.
	Heartbeat time.Duration `json:"heartbeat"`
	// Address is where other nodes are told to reach this one. It may differ from a loopback address in the hello.
	Address string `json:"address,omitempty"`
}

// MissedHeartbeats is how many heartbeats may pass before a connection is given up.
const MissedHeartbeats = 4
