// Package spec is Ringside's vocabulary: the run spec with its defaults and
// validation, and the JSON types that the REST API and the stream carry.
//
// Struct tags are the one statement of each key's range, choices and meaning.
// [Parse] enforces them, and the OpenAPI document is generated from them.
package spec

import (
	"cmp"
	"time"
)

// Kind is what a run does.
type Kind string

// The kinds of run.
const (
	KindBench    Kind = "bench"
	KindTrain    Kind = "train"
	KindParity   Kind = "parity"
	KindCommand  Kind = "command"
	KindDiagnose Kind = "diagnose"
)

// DeviceKind is the hardware that ranks compute on.
type DeviceKind string

// The kinds of device. DeviceAuto is resolved when the run is placed.
const (
	DeviceAuto   DeviceKind = "auto"
	DeviceCUDA   DeviceKind = "cuda"
	DeviceCPU    DeviceKind = "cpu"
	DeviceROCm   DeviceKind = "rocm"   // for commands only
	DeviceAscend DeviceKind = "ascend" // for commands only
)

// What a run does when it meets a NaN or an infinity.
const (
	NonfiniteFail     = "fail"
	NonfiniteContinue = "continue"
)

// Which failures a run spends its restarts on.
const (
	RestartOnAny    = "any"
	RestartOnFaults = "faults"
)

// What a run does about a rank that the others wait for.
const (
	StragglerWarn    = "warn"
	StragglerReplace = "replace"
)

// MaxRanks bounds the size of one run.
const MaxRanks = 1 << 17

const defaultGrace = Duration(30 * time.Second)

// Spec describes a run. A zero field takes its default; where zero is a value
// of its own, the field is a pointer.
type Spec struct {
	Kind         Kind              `json:"kind" enum:"bench,train,parity,command,diagnose" doc:"What the run does."`
	Name         string            `json:"name,omitempty" maxLength:"200" doc:"A label for people. Default: the collective, model or program."`
	Tags         []string          `json:"tags,omitempty" maxLength:"100" doc:"Up to 32 labels, by which runs are listed and usage is counted."`
	Notes        string            `json:"notes,omitempty" maxLength:"10000" doc:"Free text, for people."`
	Nodes        int               `json:"nodes,omitempty" minimum:"1" maximum:"16384" doc:"Number of nodes. Default: 1, or the length of hosts."`
	RanksPerNode int               `json:"ranks_per_node,omitempty" minimum:"1" maximum:"1024" doc:"Ranks on each node. Each takes one slot, unless it runs on the CPUs of a GPU node. Default: 1."`
	Device       DeviceKind        `json:"device,omitempty" enum:"auto,cuda,cpu,rocm,ascend" doc:"Default: auto, which is cpu only if no node that the run may use has accelerators. rocm and ascend are for commands."`
	CPUs         int               `json:"cpus,omitempty" minimum:"1" maximum:"4096" doc:"Cores set aside for each rank, readers included. Default: none, but one for a rank on the CPUs of a GPU node."`
	Memory       Memory            `json:"memory,omitempty" minimum:"1" doc:"Host memory set aside for each rank, readers included, such as 16G. A run that uses more fails with host-oom. Default: no limit."`
	Hosts        []string          `json:"hosts,omitempty" doc:"Exactly these nodes, in this order."`
	HostSlots    []int             `json:"host_slots,omitempty" minimum:"1" maximum:"1024" doc:"The ranks on each of hosts, where they differ."`
	HostDevices  [][]int           `json:"host_devices,omitempty" doc:"The devices to take on each of hosts, by index, in rank order."`
	Selector     map[string]string `json:"selector,omitempty" doc:"Labels that every node must have."`
	Exclude      []string          `json:"exclude,omitempty" doc:"Nodes that the run never uses. An entry may have Slurm's ranges, in quotes: 'node-[1-3,7]'."`
	Priority     int               `json:"priority,omitempty" minimum:"-1000000" maximum:"1000000" doc:"Higher starts first. Default: 0."`
	Preemptible  bool              `json:"preemptible,omitempty" doc:"Whether a run of higher priority may send this one back to the queue. Default: false."`
	MaxRestarts  int               `json:"max_restarts,omitempty" minimum:"0" maximum:"10000" doc:"How often a failed run starts again. Default: 0."`
	RestartOn    string            `json:"restart_on,omitempty" enum:"any,faults" doc:"With faults, an error of the program's own that repeats at the same point ends the run, whatever restarts are left. Default: any."`
	OnStraggler  string            `json:"on_straggler,omitempty" enum:"warn,replace" doc:"With replace, the run starts again without a straggler's node if a spare is free. That spends no restart. Default: warn."`
	Preflight    bool              `json:"preflight,omitempty" doc:"Check the placed nodes before each attempt starts. One that fails is drained and replaced. Default: false."`
	Timeout      Duration          `json:"timeout,omitempty" doc:"Ends the run when an attempt has lasted this long. Default: none."`
	Requeue      bool              `json:"requeue,omitempty" doc:"At the timeout, queue again without spending a restart, up to 100 times. Default: false."`
	Signal       *Signal           `json:"signal,omitempty" doc:"Sent to a command's ranks before the timeout, and at the start of a preemption's grace. Default: none."`
	Grace        *Duration         `json:"grace,omitempty" doc:"Time from SIGTERM to SIGKILL. Default: 30s."`
	Env          map[string]string `json:"env,omitempty" doc:"Variables laid over the worker's own environment."`
	Secrets      []string          `json:"secrets,omitempty" doc:"Your stored secrets that ranks get as variables."`
	SubmitEnv    string            `json:"submit_env,omitempty" maxLength:"100" doc:"Stands for the environment that ringside sbatch took along, which only its user can read or submit again."`
	Expect       []Expectation     `json:"expect,omitempty" doc:"Checks of the results. One that fails fails the run."`
	OnNonfinite  string            `json:"on_nonfinite,omitempty" enum:"fail,continue" doc:"What a NaN or an infinity does to the run. Default: fail, but continue for commands."`

	After       []string            `json:"after,omitempty" maxLength:"200" doc:"Names in the same file, run ids, or group:ID. The run starts when they have succeeded, and is cancelled if one does not. ended: or failed: before an id waits for that instead, and singleton for the end of your earlier runs of this name."`
	Matrix      map[string][]string `json:"matrix,omitempty" doc:"Variables, each with its values. There is a run for each combination, up to 10,000."`
	MaxParallel int                 `json:"max_parallel,omitempty" minimum:"1" maximum:"10000" doc:"The most runs of the matrix that go at once. Default: no limit."`

	Comm     *Comm     `json:"comm,omitempty" doc:"How built-in ranks communicate."`
	Bench    *Bench    `json:"bench,omitempty" doc:"The sweep, for kind: bench."`
	Train    *Train    `json:"train,omitempty" doc:"The model and its training, for kind: train and kind: parity."`
	Diagnose *Diagnose `json:"diagnose,omitempty" doc:"The tests, for kind: diagnose, or for an admin's preflight."`
	Command  Command   `json:"command,omitzero" doc:"The program, for kind: command: a list of arguments, or one string for bash -c."`

	Image      string   `json:"image,omitempty" doc:"The image that the command runs in, through Apptainer: docker://HOST/PATH:TAG, or the absolute path of a .sif on the nodes. Default: none."`
	Mounts     []string `json:"mounts,omitempty" maxLength:"4096" doc:"The nodes' paths that are visible in the image, each as PATH or SRC:DST, with :ro for read-only."`
	ImageLogin string   `json:"image_login,omitempty" doc:"The name of your secret that holds USER:PASSWORD for the image's registry. Ranks do not get it."`

	Wrapper        []string      `json:"wrapper,omitempty" doc:"Words put before the command, as for conda. With an image, they run in it."`
	Shell          *Shell        `json:"shell,omitempty" doc:"Gives the first process to a client's terminal, as ringside shell does. The run ends with that process, or without its client."`
	Launch         string        `json:"launch,omitempty" enum:"per_rank,per_node,leader" doc:"A process for each rank, for each node (torchrun), or one in all (mpirun). Default: per_rank."`
	Profiles       []string      `json:"profiles,omitempty" enum:"paddle,mindspore,openmpi,slurm" doc:"What ranks are given besides PyTorch's variables."`
	Slurm          *Slurm        `json:"slurm,omitempty" doc:"Makes the command a batch script, in which srun and scontrol work. ringside sbatch fills it in."`
	Workdir        Path          `json:"workdir,omitempty" doc:"The folder that the command starts in. Default: an empty one."`
	Keep           []string      `json:"keep,omitzero" maxLength:"1000" doc:"Which new or changed files of the work folder are kept, as patterns like those of .gitignore. Default: all; [] keeps none."`
	Requires       []Requirement `json:"requires,omitempty" doc:"Paths that must exist on every node before any rank starts."`
	ReadersPerNode int           `json:"readers_per_node,omitempty" minimum:"0" maximum:"1024" doc:"Extra ranks with no device, numbered after the trainers. Default: 0."`
	Bind           []string      `json:"bind,omitempty" enum:"numa,nic" doc:"Binds each rank to the cores and memory, or the network card, nearest its device."`
	StallTimeout   Duration      `json:"stall_timeout,omitempty" doc:"Ends the run when no rank has printed or reported for this long. Default: none."`
	Probe          *bool         `json:"probe,omitempty" doc:"Whether to observe Python processes from inside, for hangs, stragglers and NaN gradients. Default: true, but false for a shell."`
	HangTimeout    Duration      `json:"hang_timeout,omitempty" doc:"Fails the attempt once ranks have waited this long for one that does not come. Default: only warn."`
	MetricsPattern string        `json:"metrics_pattern,omitempty" maxLength:"1000" doc:"A regular expression for output lines, whose named groups are step and series. It replaces the common spellings."`
	ExtraPattern   string        `json:"extra_metrics_pattern,omitempty" maxLength:"1000" doc:"As metrics_pattern, but the common spellings are read too."`
	TensorBoard    []string      `json:"tensorboard,omitzero" maxLength:"1000" doc:"The folders in which to read TensorBoard's event files. A relative path starts at the work folder, and $NAME is a rank's variable. Default: the work folder, RINGSIDE_RUN_DIR and RINGSIDE_ARTIFACTS; [] reads none."`
}

// BuiltIn reports whether the ranks are Ringside's own program.
func (s *Spec) BuiltIn() bool { return s.Kind != KindCommand }

// Probed reports whether the ranks get the probe.
func (s *Spec) Probed() bool { return !s.BuiltIn() && *cmp.Or(s.Probe, new(s.Shell == nil)) }

// EndsStandstills reports whether a timeout ends a stall or a hang, for which workers then collect stacks and dumps.
func (s *Spec) EndsStandstills() bool { return s.StallTimeout > 0 || s.HangTimeout > 0 }

// Trains reports whether the run is built-in training.
func (s *Spec) Trains() bool { return s.Kind == KindTrain || s.Kind == KindParity }

func (s *Spec) fillDefaults() {
	s.fillHostDefaults()
	s.Device = cmp.Or(s.Device, DeviceAuto)
	s.Grace = cmp.Or(s.Grace, new(defaultGrace))
	s.Tags = uniqueTags(s.Tags)
	if s.Signal != nil {
		s.Signal.fillDefaults()
	}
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
	case KindDiagnose:
		s.Diagnose = cmp.Or(s.Diagnose, &Diagnose{})
		s.Name = cmp.Or(s.Name, "diagnose")
	case KindCommand:
		s.fillShellDefaults()
		s.fillLaunchDefaults()
	}
	s.OnNonfinite = cmp.Or(s.OnNonfinite, NonfiniteFail)
	if s.BuiltIn() {
		s.Comm = cmp.Or(s.Comm, &Comm{})
		s.Comm.fillDefaults(s.RanksPerNode)
	}
}
