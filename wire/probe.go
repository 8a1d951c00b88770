package wire

import "ringside/spec"

// The probe and its worker talk through files, so that a rank never waits and either side can restart.
// Both come from one build, except after an upgrade under a running job.
const (
	// ProbeFolderVariable names the allocation's folder in which each probe replaces PID.json, a [ProbeState],
	// about once a second. If that name is taken, a suffix follows the PID. The worker keeps [ProbeAsksFile] there.
	ProbeFolderVariable = "RINGSIDE_PROBE_DIR"
	// ProbeStepsVariable names the file of a process to which its probes append [ProbeSteps], one a line.
	ProbeStepsVariable = "RINGSIDE_PROBE_STEPS"
	// ProbeLoggedVariable names the file of a process to which its probes append [Logged], one a line.
	ProbeLoggedVariable = "RINGSIDE_PROBE_LOGGED"
	// ProbeAsksFile holds the allocation's [Asks].
	ProbeAsksFile = "asks"
)

// WholeProbe stands in place of a part's name in Off when a PyTorch process has no working probe at all.
const WholeProbe = "probe"

// ProbeState is what the probe of one Python process last saw.
type ProbeState struct {
	RankReport
	// PID is the process's id in PIDNamespace, and Start the clock ticks from the machine's boot to its start.
	PID          int    `json:"pid"`
	PIDNamespace string `json:"pid_namespace"`
	Start        uint64 `json:"start"`
	// StartedBy is the number in the name of its [ProbeStepsVariable].
	StartedBy *int `json:"started_by"`
	// Uptime is the seconds from the machine's boot to this report. It is 0 if the probe could not start.
	Uptime float64 `json:"uptime"`
	// Expected says that the process's variables make it the world rank, unless it is that rank's launcher or helper.
	Expected bool `json:"expected"`
	// Exiting says that Python is ending, so this is the last report.
	Exiting bool `json:"exiting"`
	// DumpSignal, unless it is 0, makes the thread that gets it append its stack to PID.stack.
	DumpSignal int `json:"dump_signal"`
	// Trains says that the process has joined a process group or taken a step. A launcher or a data loader has not.
	Trains bool `json:"trains"`
	// Frames is the main thread's stack, innermost first, or that of the exception that ended the script.
	Frames []spec.StackFrame `json:"frames"`
	// FramesAreOld says that the script has ended, and Frames is from an earlier report.
	FramesAreOld bool `json:"frames_are_old"`
	// Off has the error of each part of the probe that has turned itself off.
	Off map[string]string `json:"off,omitempty"`
}

// ProbeSteps is some steps of one world rank. Series have one value for each of Steps, or null.
type ProbeSteps struct {
	WorldRank int `json:"world_rank"`
	// Counter tells apart the processes that were this rank. Each counts its steps from 1.
	Counter int64   `json:"counter"`
	Steps   []int64 `json:"steps"`
	// Own has the rank's series, such as step_time.
	Own map[string][]*spec.Float `json:"own,omitempty"`
	// Run has series of the whole run, such as grad_norm. Only one rank reports them.
	Run map[string][]*spec.Float `json:"run,omitempty"`
	// Ends has the first and the last step that ended since the line before, and Saves the checkpoints of that time.
	Ends  []StepEnd `json:"ends,omitempty"`
	Saves []Save    `json:"saves,omitempty"`
}

// Asks is what users have requested of a live attempt.
type Asks struct {
	// Stacks grows with each request for every rank's stack.
	Stacks  int64       `json:"stacks,omitempty"`
	Profile *ProfileAsk `json:"profile,omitempty"`
}

// ProfileAsk asks for the next steps to be profiled.
type ProfileAsk struct {
	// Number counts the attempt's profiles, from 1.
	Number     int   `json:"number"`
	Steps      int   `json:"steps"`
	WorldRanks []int `json:"world_ranks"`
	// Folder is where the traces go, among the artifacts.
	Folder string `json:"folder"`
}
