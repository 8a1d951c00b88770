package spec

import "time"

// The types of event.
const (
	EventRunEnded     = "run.ended"
	EventRunNonfinite = "run.nonfinite"
	EventRunHang      = "run.hang"
	EventNodeDrained  = "node.drained"
	EventNodeBreaker  = "node.breaker" // a node that the breaker kept from being drained
)

// Event is the body that a webhook is sent.
type Event struct {
	ID   string    `json:"id"` // the same on every try
	Type string    `json:"type"`
	At   time.Time `json:"at"`
	Text string    `json:"text"` // one sentence, which chat services show as it is
	Run  *Run      `json:"run,omitempty"`
	Node *Node     `json:"node,omitempty"`
}
