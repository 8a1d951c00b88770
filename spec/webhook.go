package spec

import "time"

// The types of event.
const (
	EventRunEnded     = "run.ended"
	EventRunNonfinite = "run.nonfinite"
	EventRunHang      = "run.hang"
	EventRunStraggler = "run.straggler"
	EventRunRestarted = "run.restarted" // an attempt has ended, and its run is queued again
	EventGroupEnded   = "group.ended"
	EventNodeLost     = "node.lost"
	EventNodeDrained  = "node.drained"
	EventNodeBreaker  = "node.breaker" // a node that the breaker kept from being drained
	EventWebhookTest  = "webhook.test" // sent only when a user asks for it
)

// UserEvents lists the types of event that a user's webhook can get.
func UserEvents() []string {
	return []string{EventRunEnded, EventRunNonfinite, EventRunHang, EventRunStraggler, EventRunRestarted, EventGroupEnded, EventNodeLost}
}

// ServerEvents lists the types of event that the server's webhook can get.
func ServerEvents() []string { return append(UserEvents(), EventNodeDrained, EventNodeBreaker) }

// Event is the body that a webhook is sent.
type Event struct {
	ID    string    `json:"id"` // the same on every try
	Type  string    `json:"type"`
	At    time.Time `json:"at"`
	Text  string    `json:"text"` // one sentence for chat services, sent with &, < and > escaped as Slack asks
	Run   *Run      `json:"run,omitempty"`
	Group *Group    `json:"group,omitempty"`
	Cause *Cause    `json:"cause,omitempty"` // of a hang, a straggler or a restart
	Node  *Node     `json:"node,omitempty"`
	Nodes []string  `json:"nodes,omitempty"` // all that were lost at once; if that is one, Node describes it
}

// Webhook describes a user's webhook. Its URL is never served.
type Webhook struct {
	Origin      string     `json:"origin" doc:"The URL's scheme, host and port."`
	Events      []string   `json:"events" doc:"The types of event that it gets."`
	UpdatedAt   time.Time  `json:"updated_at"`
	DeliveredAt *time.Time `json:"delivered_at,omitempty" doc:"When it last took an event."`
	FailedAt    *time.Time `json:"failed_at,omitempty" doc:"When a delivery last failed."`
	Failure     string     `json:"failure,omitempty" doc:"Why that delivery failed."`
	Failing     bool       `json:"failing" doc:"Whether nothing has been delivered since, or nothing can be."`
	Queued      int        `json:"queued" doc:"How many events wait to be delivered."`
	Dropped     int        `json:"dropped" doc:"How many events were given up since it was set."`
	Secret      string     `json:"secret,omitempty" doc:"The key of its signatures. Only the answer that sets the webhook has it."`
}

// WebhookSettings is the caller's webhook, and what the server allows in one.
type WebhookSettings struct {
	Webhook *Webhook `json:"webhook,omitempty" doc:"Absent if the caller has none."`
	Hosts   []string `json:"hosts" doc:"The hosts that an admin allows."`
	Events  []string `json:"events" doc:"The types of event to choose from."`
}

// WebhookRequest is the body that sets a user's webhook.
type WebhookRequest struct {
	URL    string   `json:"url" minLength:"1" maxLength:"2048"`
	Events []string `json:"events,omitempty" maxItems:"100" doc:"The types of event to send. Default: all."`
}

// WebhookTest is how a test event fared.
type WebhookTest struct {
	Delivered bool   `json:"delivered"`
	Failure   string `json:"failure,omitempty"`
}
