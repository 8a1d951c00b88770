package spec

// DefaultProfileSteps is how many steps a profile records unless it is told.
const DefaultProfileSteps = 3

// ProfileRequest asks for the next steps of a running command to be recorded with PyTorch's profiler.
type ProfileRequest struct {
	Steps      int   `json:"steps,omitempty" minimum:"1" maximum:"100" doc:"How many optimizer steps to record. Default: 3."`
	WorldRanks []int `json:"world_ranks,omitempty" maxItems:"64" doc:"Default: the first, and the straggler if there is one."`
}

// Profile is a recording of some steps, with a trace for each of its ranks.
type Profile struct {
	ID     string  `json:"id"`
	Steps  int     `json:"steps"`
	Folder string  `json:"folder" doc:"Where its traces are, among the run's artifacts."`
	Done   bool    `json:"done" doc:"Whether each trace has either an artifact or an error."`
	Traces []Trace `json:"traces"`
}

// Trace is one rank's part of a profile.
type Trace struct {
	WorldRank int    `json:"world_rank"`
	Artifact  string `json:"artifact,omitempty" doc:"The name of a file that Perfetto opens."`
	Error     string `json:"error,omitempty" doc:"Why there will be no artifact, or why it lacks some steps."`
}
