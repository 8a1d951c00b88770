package spec

import "time"

// NodeHistory is what happened to a node lately.
type NodeHistory struct {
	Events []NodeEvent   `json:"events" doc:"Newest first."`
	Runs   []NodeAttempt `json:"runs" doc:"The attempts that were placed on it, newest first."`
	Blames []Blame       `json:"blames" doc:"The verdicts that named it, newest first."`
}

// NodeEvent is one change to a node's state or health.
type NodeEvent struct {
	At     time.Time `json:"at"`
	Type   string    `json:"type" enum:"drained,resumed,finding,cleared,lost,returned" doc:"cleared is the end of a finding, and returned of a loss."`
	Code   string    `json:"code,omitempty" doc:"The finding's."`
	Text   string    `json:"text"`
	Advice string    `json:"advice,omitempty"`
}

// The types of [NodeEvent].
const (
	NodeEventDrained  = "drained"
	NodeEventResumed  = "resumed"
	NodeEventFinding  = "finding"
	NodeEventCleared  = "cleared"
	NodeEventLost     = "lost"
	NodeEventReturned = "returned"
)

// NodeAttempt is an attempt that was placed on a node.
type NodeAttempt struct {
	Run  string `json:"run"`
	Name string `json:"name" doc:"The run's."`
	Attempt
	Outcome State `json:"outcome,omitempty" enum:"queued,succeeded,failed,cancelled" doc:"Empty while it goes on; queued if it was preempted."`
}
