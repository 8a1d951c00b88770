package wire

import (
	"encoding/json"

	"ringside/spec"
)

// ChannelsPath is the websocket that carries all of a node's channels. A worker dials it only for
// a [ChannelCall], whose fields are its query.
const ChannelsPath = "/api/v1/worker/channels"

// ChannelCall asks a worker to dial [ChannelsPath].
type ChannelCall struct {
	// Server is the id of the server that asks. Behind a load balancer, the worker may reach another.
	Server string `json:"server"`
	// Ticket proves that the caller is the worker that was asked. It works once.
	Ticket string `json:"ticket"`
}

// OpenChannel is what the server tells a worker of a new channel.
type OpenChannel struct {
	Kind      spec.ChannelKind `json:"kind"`
	AttemptID string           `json:"attempt_id"`
	// Rank is the node's place if the node has no rank.
	Rank int `json:"rank"`
	// Request is the client's, and the server has checked it.
	Request json.RawMessage `json:"request"`
}
