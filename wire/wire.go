// Package wire holds the messages between server, worker and rank.
//
// A worker dials [ConnectPath] and sends [Hello]; the server answers [Welcome]
// or a refusal. From then on the two reconcile. The server sends the whole
// [Assignment] whenever it changes, and the worker the whole [Report]; both are
// sent afresh on every connection. Output travels by offset and is acknowledged
// once it is committed. Every message but a [Batch] is one JSON text frame, and a field or
// message that the reader does not know is ignored.
package wire

import (
	"time"

	"ringside/spec"
)

// Version is the worker protocol that this build speaks.
const Version = 1

// Revision counts the additions to the protocol that the other side has to know about. A worker that states none has 0.
const Revision = RevisionProbe

// RevisionDiagnosis brought the tests of GPUs and rails, the soak, and a diagnosis that outlives a rank.
const RevisionDiagnosis = 1

// RevisionKeep brought kept and held files, [Allocation.Kill], [Allocation.RunDir] and [AllocationStatus.Quiet].
const RevisionKeep = 2

// RevisionBatches brought [Batch] and [Receipt], in place of [Output] and [Ack].
const RevisionBatches = 3

// RevisionProbe brought the probe, [StreamLogged], [Batch.Summary] and [Allocation.Asks].
const RevisionProbe = 4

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

// Assignment is every allocation that should exist on a node. The worker ends and
// forgets any other.
type Assignment struct {
	Allocations []Allocation `json:"shares"`
	// Drained says that the node's GPUs may be about to be reset.
	Drained bool `json:"drained,omitempty"`
	// Discard has the keys of deleted runs whose held files the node has yet to delete.
	Discard []string `json:"discard,omitempty"`
}

// Allocation is one node's part of an attempt. It stays in the assignment until the
// server has stored a report that it is done.
type Allocation struct {
	// AttemptID is unique across databases, and safe as a file name.
	AttemptID string          `json:"attempt_id"`
	RunID     string          `json:"run_id"`
	Attempt   int             `json:"attempt"`
	Spec      spec.Spec       `json:"spec"`
	Device    spec.DeviceKind `json:"device"` // never auto
	Processes []Process       `json:"processes"`
	// Slots are all that the attempt holds on this node, in local rank order. Under
	// launch: leader, most nodes hold slots and have no process.
	Slots []int `json:"slots"`
	// Layout is set for commands. Place is this node's index in it.
	Layout *Layout `json:"layout,omitempty"`
	Place  int     `json:"place"`
	// RunKey is the same for all the attempts of a run. It is unique across databases, and safe as a file name.
	RunKey string `json:"run_key,omitempty"`
	// RunDir is the run's lasting folder on storage that the nodes share.
	RunDir string `json:"run_dir,omitempty"`
	// Overlay says that earlier attempts have kept files, which [KeptPath] lists.
	Overlay bool `json:"overlay,omitempty"`
	// User owns the run.
	User string `json:"user"`
	// Secrets holds the values of the spec's secrets, which ranks get as variables.
	// Masked holds those of any others that the spec mentions by [spec.SecretMask]. Both
	// are masked in all output, and never written to disk.
	Secrets map[string]string `json:"secrets,omitempty"`
	Masked  map[string]string `json:"masked,omitempty"`
	// Hold says to prepare, report [AllocationStatus.Ready] and start nothing yet.
	Hold bool `json:"hold,omitempty"`
	// Preflight comes with Hold. It asks for a diagnosis first, and is the rank in it of this node's first slot.
	Preflight *int `json:"preflight,omitempty"`
	// TopologyLabel is the server's, for a diagnosis or a preflight check.
	TopologyLabel string `json:"topology_label,omitempty"`
	// Open says that processes may still be added, so the allocation does not end with
	// its last one. It ends when it is no longer open, or is stopped.
	Open bool `json:"open,omitempty"`
	// Started says that this node once reported a process of the allocation as
	// started. A worker with no record of it must fail it, not start it again.
	Started bool `json:"started,omitempty"`
	// Stop asks for SIGTERM, the spec's grace, and SIGKILL.
	Stop bool `json:"stop,omitempty"`
	// Kill comes with Stop. It asks for SIGKILL now.
	Kill bool `json:"kill,omitempty"`
	// Forced comes with Kill. Uploads get a few seconds more, and what is left is held on the node.
	Forced bool `json:"forced,omitempty"`
	// Stalled comes with Stop. It asks first for what explains a hang, as artifacts.
	Stalled bool `json:"stalled,omitempty"`
	// Linger comes with Stop. It asks first for a moment in which probes can report on a NaN that the output has shown.
	Linger bool `json:"linger,omitempty"`
	// Asks is what users have requested of the running attempt.
	Asks Asks `json:"asks,omitzero"`
}

// Layout is the whole of a command's attempt, from which a worker derives what its ranks are told.
type Layout struct {
	// MasterAddr is the first node's address. The attempt has the ports from MasterPort to MasterPort+Ports-1.
	MasterAddr string `json:"master_addr"`
	MasterPort int    `json:"master_port"`
	Ports      int    `json:"ports"`
	// Nodes and Slots have each node's name and its number of trainers, in rank order.
	Nodes []string `json:"nodes"`
	Slots []int    `json:"slots"`
	// Addresses is set if the spec has a profile. Under paddle there is a port after MasterPort for each
	// trainer at the busiest address: nodes may share an address, and then must not share ports.
	Addresses []string `json:"addresses,omitempty"`
	// Devices is set under mindspore: each node's devices in local rank order, with only Index and Address.
	// On a CPU node the index is the slot.
	Devices [][]spec.Device `json:"devices,omitempty"`
}

// Role is what a process is to its attempt.
type Role string

// The roles.
const (
	// RoleTrainer is a rank with one slot or, under per_node and leader, the launcher with all of its node's.
	RoleTrainer Role = ""
	// RoleReader has no slot. Its Rank comes after all trainers', and its LocalRank after its node's trainers'.
	RoleReader Role = "reader"
	// RoleExec is an exec session in the environment of the allocation's process with its Rank. It does not keep the allocation going.
	RoleExec Role = "exec"
	// RoleSSH is an exec session that the ssh replacement asked for. Its Rank is the node's place.
	RoleSSH Role = "ssh"
)

// Process is one program to run. An allocation's list can grow.
type Process struct {
	ID        int   `json:"id"` // unique in the attempt
	Rank      int   `json:"rank"`
	LocalRank int   `json:"local_rank"`
	Slots     []int `json:"slots"`
	Role      Role  `json:"role,omitempty"`
	// Stop asks for an exec session to be ended, alone.
	Stop bool `json:"stop,omitempty"`
	// Command is the user's program. When it is zero, the process is a built-in rank. A rank that is
	// not an exec session runs the spec's command, so a long one is not repeated here: [SpecCommand] stands for it.
	Command spec.Command `json:"command,omitzero"`
}

// SpecCommand stands in a process for the spec's command, or for that of an exec session that has started.
var SpecCommand = spec.Command{Args: []string{"false"}}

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
	// LogBytes is the length of its log when it ended.
	LogBytes int64 `json:"log_bytes,omitempty"`
	// Cause is set when the worker knows more than the code says, as when the
	// program does not exist.
	Cause *spec.Cause `json:"cause,omitempty"`
}
