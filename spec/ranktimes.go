package spec

// RankTimes is how the ranks of a run's current attempt spend a step.
type RankTimes struct {
	Steps     int        `json:"steps" doc:"Each time is a median over at most this many of the latest steps."`
	Ranks     []RankTime `json:"ranks" doc:"The rank that works longest comes first."`
	Straggler *Straggler `json:"straggler" doc:"Null if no rank holds the others up."`
}

// RankTime splits one rank's step into its own work and its wait for other ranks.
type RankTime struct {
	WorldRank      int     `json:"world_rank"`
	WorkingSeconds float64 `json:"working_seconds"`
	WaitingSeconds float64 `json:"waiting_seconds"`
}

// Straggler is the rank that the others wait for.
type Straggler struct {
	WorldRank int     `json:"world_rank"`
	Ratio     float64 `json:"ratio" doc:"Its work divided by a typical rank's."`
}
