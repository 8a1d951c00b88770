// Package spec is Ringside's vocabulary: the run spec with its defaults and
// validation, and the JSON types that the REST API and the stream carry.
//
// Struct tags are the one statement of each key's range, choices and meaning.
// [Parse] enforces them, and the OpenAPI document is generated from them.
package spec

import (
	"cmp"
	"slices"
	"time"
)

// Kind is what a run does.
type Kind string

// The kinds of run.
const (
	KindBench   Kind = "bench"
	KindTrain   Kind = "train"
	KindParity  Kind = "parity"
	KindCommand Kind = "command"
)

// DeviceKind is the hardware that ranks compute on.
type DeviceKind string

// The kinds of device. DeviceAuto is resolved when the run is placed.
const (
	DeviceAuto DeviceKind = "auto"
	DeviceCUDA DeviceKind = "cuda"
	DeviceCPU  DeviceKind = "cpu"
)

// What a run does when it meets a NaN or an infinity.
const (
	NonfiniteFail     = "fail"
	NonfiniteContinue = "continue"
)

// MaxRanks bounds the size of one run.
const MaxRanks = 1 << 17

// Spec describes a run. A zero field takes its default; where zero is a value
// of its own, the field is a pointer.
type Spec struct {
	Kind         Kind              `json:"kind" enum:"bench,train,parity,command" doc:"What the run does."`
	Name         string            `json:"name,omitempty" maxLength:"200" doc:"A label for people. Default: the collective, model or program."`
	Nodes        int               `json:"nodes,omitempty" minimum:"1" maximum:"16384" doc:"Number of nodes. Default: 1, or the length of hosts."`
	RanksPerNode int               `json:"ranks_per_node,omitempty" minimum:"1" maximum:"1024" doc:"Ranks on each node. Each takes one slot. Default: 1."`
	Device       DeviceKind        `json:"device,omitempty" enum:"auto,cuda,cpu" doc:"Default: auto, which is cuda if any node that the run may use has GPUs."`
	Hosts        []string          `json:"hosts,omitempty" doc:"Exactly these nodes, in this order."`
	Selector     map[string]string `json:"selector,omitempty" doc:"Labels that every node must have."`
	Priority     int               `json:"priority,omitempty" minimum:"-1000000" maximum:"1000000" doc:"Higher starts first. Default: 0."`
	Timeout      Duration          `json:"timeout,omitempty" doc:"Ends the run this long after it is placed. Default: none."`
	Grace        *Duration         `json:"grace,omitempty" doc:"Time from SIGTERM to SIGKILL. Default: 30s."`
	Env          map[string]string `json:"env,omitempty" doc:"Variables laid over the worker's own environment."`
	OnNonfinite  string            `json:"on_nonfinite,omitempty" enum:"fail,continue" doc:"What a NaN or an infinity does to the run. Default: fail, but continue for commands."`

	Comm    *Comm   `json:"comm,omitempty" doc:"How built-in ranks communicate."`
	Bench   *Bench  `json:"bench,omitempty" doc:"The sweep, for kind: bench."`
	Train   *Train  `json:"train,omitempty" doc:"The model and its training, for kind: train and kind: parity."`
	Command Command `json:"command,omitzero" doc:"The program, for kind: command: a list of arguments, or one string for bash -c."`
	Launch  string  `json:"launch,omitempty" enum:"per_rank" doc:"How a command is started. Default: per_rank, one process for each rank."`
}

// Ranks is the number of ranks in the whole run.
func (s *Spec) Ranks() int { return s.Nodes * s.RanksPerNode }

// BuiltIn reports whether the ranks are Ringside's own program.
func (s *Spec) BuiltIn() bool { return s.Kind != KindCommand }

// Trains reports whether the run is built-in training.
func (s *Spec) Trains() bool { return s.Kind == KindTrain || s.Kind == KindParity }

// Admits reports whether hosts and selector let the run use a node.
func (s *Spec) Admits(node string, labels map[string]string) bool {
	return (len(s.Hosts) == 0 || slices.Contains(s.Hosts, node)) && Selects(s.Selector, labels)
}

// Selects reports whether labels has every label of selector.
func Selects(selector, labels map[string]string) bool {
	for key, want := range selector {
		if value, ok := labels[key]; !ok || value != want {
			return false
		}
	}
	return true
}

func (s *Spec) fillDefaults() {
	s.Nodes = cmp.Or(s.Nodes, len(s.Hosts), 1)
	s.RanksPerNode = cmp.Or(s.RanksPerNode, 1)
	s.Device = cmp.Or(s.Device, DeviceAuto)
	s.Grace = cmp.Or(s.Grace, new(Duration(30*time.Second)))
	switch s.Kind {
	case KindBench:
		s.Bench = cmp.Or(s.Bench, &Bench{})
		s.Bench.fillDefaults()
		s.Name = cmp.Or(s.Name, string(s.Bench.Collective))
	case KindTrain, KindParity:
		if s.Train != nil {
			s.Train.fillDefaults(s.Kind)
			s.Name = cmp.Or(s.Name, s.Train.Model)
		}
	case KindCommand:
		s.Launch = cmp.Or(s.Launch, "per_rank")
		s.OnNonfinite = cmp.Or(s.OnNonfinite, NonfiniteContinue)
		s.Name = cmp.Or(s.Name, s.Command.title())
	}
	s.OnNonfinite = cmp.Or(s.OnNonfinite, NonfiniteFail)
	if s.BuiltIn() {
		s.Comm = cmp.Or(s.Comm, &Comm{})
		s.Comm.fillDefaults(s.RanksPerNode)
	}
}
