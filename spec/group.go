package spec

import "time"

// Group is the runs of one suite or matrix, and their verdict.
type Group struct {
	ID        string      `json:"id"`
	Name      string      `json:"name" doc:"That of its first spec."`
	User      string      `json:"user"`
	State     State       `json:"state" enum:"queued,running,stopping,succeeded,failed,cancelled" doc:"It is final once every run has ended."`
	Reason    string      `json:"reason" doc:"One sentence on why the group is in this state."`
	Size      int         `json:"size" doc:"How many runs it was made with."`
	Counts    GroupCounts `json:"counts"`
	InOrder   bool        `json:"in_order" doc:"Whether its runs go one after another, as in a suite with no after and no matrix."`
	Runs      []Run       `json:"runs,omitzero" doc:"Those that have not been deleted, in the file's order and as lists show them. Absent from lists, frames and events."`
	CreatedAt time.Time   `json:"created_at"`
	StartedAt *time.Time  `json:"started_at"`
	EndedAt   *time.Time  `json:"ended_at"`
}

// GroupCounts says how many of a group's runs are in each state. Deleted runs still count.
type GroupCounts struct {
	Queued    int `json:"queued"`
	Running   int `json:"running" doc:"Also those that are starting or stopping."`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Cancelled int `json:"cancelled"`
}

// GroupList is one page of groups, newest first.
type GroupList struct {
	Groups []Group `json:"groups"`
	Next   string  `json:"next" doc:"The cursor parameter of the next page; empty on the last."`
}

// GroupResults is one page of a group's runs, in the file's order, with the last values of some series.
type GroupResults struct {
	Names []string     `json:"names,omitempty" doc:"The series of the group's runs, sorted. Absent if the request named some."`
	Runs  []RunResults `json:"runs"`
	Next  string       `json:"next" doc:"The cursor parameter of the next page; empty on the last."`
}

// RunResults is a run's parameters and what came of them.
type RunResults struct {
	ID         string            `json:"id"`
	Name       string            `json:"name"`
	State      State             `json:"state" enum:"queued,starting,running,stopping,succeeded,failed,cancelled"`
	Parameters map[string]string `json:"parameters,omitempty"`
	Values     map[string]Float  `json:"values,omitempty" doc:"Each series' value at its last step, in the latest attempt that has the series."`
}
