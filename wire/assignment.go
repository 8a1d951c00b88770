package wire

import "ringside/spec"

// Assignment is every allocation that should exist on a node. The worker ends and
// forgets any other.
type Assignment struct {
	Allocations []Allocation `json:"shares"`
	// Drained says that the node's GPUs may be about to be reset.
	Drained bool `json:"drained,omitempty"`
	// Discard has the keys of deleted runs whose held files the node has yet to delete.
	Discard []string `json:"discard,omitempty"`
	// Markers are files that the node is asked to look for.
	Markers []Marker `json:"markers,omitempty"`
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
	// A CPU run on a GPU node holds none, and neither do its processes. See [Allocation.Trainers].
	Slots []int `json:"slots"`
	// Resources is what the spec's cpus and memory come to for all the ranks on this node, readers included. A zero field sets no limit.
	Resources spec.Resources `json:"resources,omitzero"`
	// Layout is set for commands. Place is this node's index in it.
	Layout *Layout `json:"layout,omitempty"`
	Place  int     `json:"place"`
	// Job is set for a batch job.
	Job *BatchJob `json:"job,omitempty"`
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
	// SubmitEnv is what the spec's submit_env stands for. It is never written to disk, and is not masked in output.
	SubmitEnv map[string]string `json:"submit_env,omitempty"`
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
	// Signal asks for the spec's signal, which is sent once. With Stop, it also puts off SIGTERM while the ranks save.
	Signal bool `json:"signal,omitempty"`
	// Stop asks for SIGTERM, the spec's grace, and SIGKILL.
	Stop bool `json:"stop,omitempty"`
	// Kill comes with Stop. It asks for SIGKILL now.
	Kill bool `json:"kill,omitempty"`
	// Forced comes with Kill. Uploads get a few seconds more, and what is left is held on the node.
	Forced bool `json:"forced,omitempty"`
	// Stalled comes with Stop. It asks first for what explains a hang, as artifacts.
	Stalled bool `json:"stalled,omitempty"`
	// PeerFailed comes with Stop. It says that a rank has failed, is lost or hangs, so that those that wait for others wait in vain.
	// With it or with Stalled, ranks that are stuck need not get their grace.
	PeerFailed bool `json:"peer_failed,omitempty"`
	// Linger comes with Stop. It asks first for a moment in which probes can report on a NaN that the output has shown.
	Linger bool `json:"linger,omitempty"`
	// Asks is what users have requested of the running attempt.
	Asks Asks `json:"asks,omitzero"`
}

// Trainers is the number of the attempt's ranks on this node, readers aside.
func (a *Allocation) Trainers() int {
	if len(a.Slots) > 0 {
		return len(a.Slots)
	}
	return a.Spec.RanksOn(a.Place)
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
	// Addresses is set if the spec has a profile or launch: leader. Under paddle there is a port after MasterPort for each
	// trainer at the busiest address: nodes may share an address, and then must not share ports.
	Addresses []string `json:"addresses,omitempty"`
	// Devices is set under mindspore: each node's devices in local rank order, with only Index and Address.
	// For a CPU run the index is the slot or, with no slots, the local rank.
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
	// RoleExec is an exec session in the environment of the allocation's process with its Rank.
	// On a node with no rank, that is the node's place. It does not keep the allocation going.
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
	// Task is set under [RoleTask]. Slots are then the GPUs that it sees.
	Task *Task `json:"task,omitempty"`
	// Stop asks for an exec session to be ended, alone.
	Stop bool `json:"stop,omitempty"`
	// Command is the user's program. When it is zero, the process is a built-in rank. A rank that is
	// not an exec session runs the spec's command, so a long one is not repeated here: [SpecCommand] stands for it.
	Command spec.Command `json:"command,omitzero"`
}

// SpecCommand stands in a process for the spec's command, or for that of an exec session that has started.
var SpecCommand = spec.Command{Args: []string{"false"}}
