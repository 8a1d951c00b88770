// Package supervisor runs the processes of one allocation, in a process of its own
// that outlives the worker. [Main] is that process, and [Client] the worker's end.
//
// The two share a folder. Over a socket in it the worker sends each [Order] whole,
// and the supervisor sends every [Record] from the first. The supervisor appends
// the same records to a journal, from which the worker learns what happened
// if the supervisor has gone by the time it asks. Output goes to the spool.
package supervisor

import (
	"slices"
	"syscall"
	"time"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/proc"
	"ringside/worker/tensorboard"
)

// Version is the form of the journal, the spool and the messages.
const Version = 1

// The supervisor's files in an allocation's folder.
const (
	socketFile   = "supervisor.sock"
	sessionsFile = "sessions.sock"
	journalFile  = "journal"
	stderrFile   = "supervisor.log"
)

// controlFD is the descriptor on which a supervisor is sent each allocation: its folder's name, with its socket
// and its file for errors. The supervisor answers with one byte when it is free for another.
const controlFD = 3

// Order is what should be running. It is never written to disk, so it may hold secrets.
type Order struct {
	// Processes that the supervisor has already seen are left as they are.
	Processes []Process     `json:"processes,omitempty"`
	Grace     time.Duration `json:"grace,omitempty"` // only that of the first order counts
	Stop      bool          `json:"stop,omitempty"`
	// Limits is nil for an allocation that has none. Only that of the first order counts.
	Limits *Limits `json:"limits,omitempty"`
	// Kill comes with Stop, and ends the grace.
	Kill bool `json:"kill,omitempty"`
	// Signal asks for the spec's signal. With Stop, it also puts off SIGTERM.
	Signal *Signal `json:"signal,omitempty"`
	// KillStopped comes with Stop. A process that a signal or a debugger has stopped is then killed, and not woken.
	KillStopped bool `json:"kill_stopped,omitempty"`
	// Open says that exec sessions may still come, so the allocation does not end when no rank is running.
	Open bool `json:"open,omitempty"`
	// End lists exec sessions to kill.
	End []int `json:"end,omitempty"`
	// Secrets are masked in all output, by their names.
	Secrets map[string]string `json:"secrets,omitempty"`
	// Cause is the worker's own reason for a stop, to be recorded for its successors.
	Cause *spec.Cause `json:"cause,omitempty"`
}

// Kind is the sort of program that a process runs.
type Kind string

// The kinds of process. Ranks are given [wire.EventsFD].
const (
	KindCommand  Kind = "command"
	KindCPURank  Kind = "cpu-rank" // the supervisor's own program
	KindCUDARank Kind = "cuda-rank"
)

// Process is one program to start.
type Process struct {
	ID    int   `json:"id"`
	Kind  Kind  `json:"kind"`
	Slots []int `json:"slots,omitempty"`
	// Args[0] is looked up on the process's own PATH, unless it holds a slash.
	Args []string `json:"args"`
	Dir  string   `json:"dir"`
	// Env overrides the supervisor's own environment, which overrides Defaults.
	Defaults map[string]string `json:"defaults,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
	// Private names the variables whose values are left out of the spooled environment.
	Private []string `json:"private,omitempty"`
	// Outer is set if Args start a container. It is then their whole environment, and Env and Defaults are only recorded.
	Outer map[string]string `json:"outer,omitempty"`
	// ExecSession says that it does not keep the allocation going.
	ExecSession bool `json:"guest,omitempty"`
	// Shell says that it starts when its first client comes, and has that client's terminal in place of a log.
	Shell bool `json:"shell,omitempty"`
	// Batch is set for a batch script, and Task for a task of its srun.
	Batch *Batch `json:"batch,omitempty"`
	Task  *Task  `json:"task,omitempty"`
	// NoSignal keeps the spec's signal from it and its descendants.
	NoSignal bool `json:"no_signal,omitempty"`
	// Metrics is a file whose lines are spooled. A process that has one also has its environment spooled.
	Metrics string `json:"metrics,omitempty"`
	// ProbeSteps is the file to which its probes append. Those lines are spooled too.
	ProbeSteps string `json:"probe_steps,omitempty"`
	// ProbeLogged is the file to which they append what the script gives to logging libraries.
	ProbeLogged string `json:"probe_logged,omitempty"`
	// TensorBoard is set if its event files are read. Only the allocation's first plan counts.
	TensorBoard *tensorboard.Plan `json:"tensorboard,omitempty"`
	// Account is nil for the supervisor's own.
	Account *syscall.Credential `json:"account,omitempty"`
	// If CPUs is set, it is pinned to those and prefers the memory of MemoryNode, unless that is -1.
	CPUs       []int `json:"cpus,omitempty"`
	MemoryNode int   `json:"memory_node,omitempty"`
}

// Record is one thing that happened. One field is set.
type Record struct {
	Header  *Header     `json:"header,omitempty"`
	Process *Status     `json:"process,omitempty"`
	Cause   *spec.Cause `json:"cause,omitempty"`
	Warning *spec.Cause `json:"warning,omitempty"`
	// Terminated says that SIGTERM has gone out.
	Terminated bool `json:"terminated,omitempty"`
	// Finished says that no process is left or will start, and that all output is in the spool.
	Finished bool `json:"finished,omitempty"`
	// Wrote lists processes with new output. It stays out of the journal.
	Wrote []int `json:"wrote,omitempty"`
	// Probed lists processes whose probes have new steps. It stays out of the journal too.
	Probed []int `json:"probed,omitempty"`
}

// Header is the first record. No process starts before it is in the journal.
type Header struct {
	Version    int     `json:"version"`
	Boot       string  `json:"boot"`
	Supervisor proc.ID `json:"supervisor"`
}

// Status is one process that started, or failed to.
type Status struct {
	ID       int        `json:"id"`
	Slots    []int      `json:"slots,omitempty"`
	Identity proc.ID    `json:"identity,omitzero"`
	Exit     *wire.Exit `json:"exit,omitempty"`
}

// State is the sum of a supervisor's records.
type State struct {
	Header     *Header
	Processes  []Status // by ID
	Cause      *spec.Cause
	Warnings   []spec.Cause
	Terminated bool
	Finished   bool
}

// Apply adds a record. One that was seen before changes nothing.
func (s *State) Apply(r Record) {
	switch {
	case r.Header != nil:
		s.Header = r.Header
	case r.Process != nil:
		if i, known := s.find(r.Process.ID); !known {
			s.Processes = slices.Insert(s.Processes, i, *r.Process)
		} else if s.Processes[i].Exit == nil {
			s.Processes[i] = *r.Process
		}
	case r.Cause != nil && s.Cause == nil:
		s.Cause = r.Cause
	case r.Warning != nil:
		if !slices.ContainsFunc(s.Warnings, func(w spec.Cause) bool { return w.Evidence == r.Warning.Evidence }) {
			s.Warnings = append(s.Warnings, *r.Warning)
		}
	case r.Terminated:
		s.Terminated = true
	case r.Finished:
		s.Finished = true
	}
}

// Has reports whether the process has started, or failed to.
func (s *State) Has(id int) bool {
	_, known := s.find(id)
	return known
}

func (s *State) find(id int) (int, bool) {
	return slices.BinarySearchFunc(s.Processes, id, func(p Status, id int) int { return p.ID - id })
}
