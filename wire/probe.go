package wire

import "ringside/spec"

// The probe and its worker talk through files, so that a rank never waits and either side can restart.
// Both come from one build, except after an upgrade under a running job.
const (
	// ProbeFolderVariable names the allocation's folder in which each probe replaces PID.json, a [ProbeState],
	// about once a second. The worker keeps [ProbeAsksFile] there.
	ProbeFolderVariable = "RINGSIDE_PROBE_DIR"
	// ProbeStepsVariable names the file of a process to which its probes append [ProbeSteps], one a line.
	ProbeStepsVariable = "RINGSIDE_PROBE_STEPS"
	// ProbeAsksFile holds the allocation's [Asks].
	ProbeAsksFile = "asks"
)

// ProbeState is what the probe of one Python process last saw.
type ProbeState struct {
	RankReport
	PID int `json:"pid"`
	// Trains says that the process has joined a process group or taken a step. A launcher or a data loader has not.
	Trains bool `json:"trains"`
	// Frames is the main thread's stack, innermost first.
	Frames []spec.StackFrame `json:"frames"`
	// Off has the error of each part of the probe that has turned itself off.
	Off map[string]string `json:"off,omitempty"`
}

// ProbeSteps is some steps of one world rank. Series have one value for each of Steps, or null.
type ProbeSteps struct {
	WorldRank int     `json:"world_rank"`
	Steps     []int64 `json:"steps"`
	// Own has the rank's series, such as step_time.
	Own map[string][]*spec.Float `json:"own,omitempty"`
	// Run has series of the whole run, such as grad_norm. Only one rank reports them.
	Run map[string][]*spec.Float `json:"run,omitempty"`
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
