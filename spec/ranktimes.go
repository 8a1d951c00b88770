package spec

// RankTimes is how the ranks of a run's current attempt spend a step.
type RankTimes struct {
	Steps     int        `json:"steps" doc:"Each time is a median over at most this many of the latest steps."`
	Ranks     []RankTime `json:"ranks" doc:"The rank that works longest comes first."`
	Typical   *StepSplit `json:"typical,omitempty" doc:"Where a typical rank's step goes."`
	Straggler *Straggler `json:"straggler" doc:"Null if no rank holds the others up."`
}

// RankTime splits one rank's step into its own work and its wait for other ranks.
type RankTime struct {
	WorldRank      int     `json:"world_rank"`
	WorkingSeconds float64 `json:"working_seconds"`
	WaitingSeconds float64 `json:"waiting_seconds"`
	DataSeconds    float64 `json:"data_seconds,omitempty" doc:"The part of its work that is waiting for data."`
	Node           string  `json:"node,omitempty"`
	Activity       string  `json:"activity,omitempty" enum:"waiting,busy,spinning,silent,stopped,gone" doc:"What it does, if it has stood still for some seconds. busy is outside any collective."`
	StillSeconds   float64 `json:"still_seconds,omitempty" doc:"How long it has taken no step and made no collective call."`
}

// StepSplit is the parts of a step, which add up to it.
type StepSplit struct {
	ComputeSeconds float64 `json:"compute_seconds"`
	DataSeconds    float64 `json:"data_seconds"`
	WaitingSeconds float64 `json:"waiting_seconds" doc:"Waiting for other ranks."`
}

// Straggler is the rank that the others wait for.
type Straggler struct {
	WorldRank int     `json:"world_rank"`
	Ratio     float64 `json:"ratio" doc:"Its work divided by a typical rank's."`
}
