package wire

import "ringside/spec"

// JobVersion is the first form of [Job] and [Event].
const JobVersion = 1

// LatestJobVersion is the last form that this build reads. It adds the spec's train.tensor_parallel.
const LatestJobVersion = 2

// JobVersionFor is the oldest form that holds a spec. So a ringside-cuda from before a key refuses a job that has it, and runs the others.
func JobVersionFor(s *spec.Spec) int {
	if s.TensorParallel() {
		return LatestJobVersion
	}
	return JobVersion
}

// EventsFD is the descriptor on which a built-in rank writes its events. They
// stay off standard output, where libraries print.
const EventsFD = 3

// Job is what a built-in rank is to do. The worker writes it to a JSON file, and
// starts "ringside rank FILE" or, for GPUs, "ringside-cuda rank FILE". A diagnosis's ranks are always the former.
type Job struct {
	Version   int             `json:"version"`
	RunID     string          `json:"run_id"`
	Attempt   int             `json:"attempt"`
	Spec      spec.Spec       `json:"spec"` // with its defaults; Spec.Ranks() is the world's size
	Device    spec.DeviceKind `json:"device"`
	Rank      int             `json:"rank"`
	LocalRank int             `json:"local_rank"` // also its index among the visible GPUs
	Node      string          `json:"node"`       // ranks with one node name share a worker
	Address   string          `json:"address"`    // the host or IP at which other nodes reach this one
	// Socket is the Unix socket on which the worker serves [KeysPath] over HTTP.
	// It is absent while the worker restarts, and its path may be longer than a
	// socket address: reach it through a descriptor of its folder.
	Socket string `json:"socket"`
	// Inputs maps each blob that the spec names to its file on this node.
	Inputs map[spec.Path]string `json:"inputs,omitempty"`
	// Artifacts is a folder whose files are stored when the allocation's processes have ended.
	Artifacts string `json:"artifacts"`
	// HostRoot holds the node's sys. GPUs has the run's GPUs on the node, in local rank order.
	HostRoot  string        `json:"host_root,omitempty"`
	GPUs      []spec.Device `json:"gpus,omitempty"`
	Diagnosis *DiagnosisJob `json:"diagnosis,omitempty"`
}

// DiagnosisJob is what a rank of a diagnosis or a preflight check needs besides.
type DiagnosisJob struct {
	// Tester is the ringside-cuda that the rank starts for each test of its GPU, so that it survives a crash there.
	Tester    string `json:"tester,omitempty"`
	Preflight bool   `json:"preflight,omitempty"`
	// Zone is the node's value of the topology label.
	Zone         string `json:"zone,omitempty"`
	InstanceType string `json:"instance_type,omitempty"`
}

// File is where an input of the spec lies on this node.
func (j *Job) File(path spec.Path) string {
	if file, ok := j.Inputs[path]; ok {
		return file
	}
	return string(path)
}
