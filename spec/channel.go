package spec

// ChannelKind says what is at the node's end of a channel, which carries bytes both ways between a client and a run's node.
type ChannelKind string

// ChannelForward connects to a port on the node's loopback. Its request is a [Forward].
const ChannelForward ChannelKind = "forward"

// MaxChannelRequestBytes bounds the JSON with which a client opens a channel.
const MaxChannelRequestBytes = 1 << 20

// Forward is the request of a [ChannelForward].
type Forward struct {
	Port int `json:"port"`
}

// ChannelMessage is a text message on a channel's websocket, after the client's request. One field is set.
type ChannelMessage struct {
	Ready   bool     `json:"ready,omitempty" doc:"The channel is open."`
	EOF     bool     `json:"eof,omitempty" doc:"The sender has no more bytes, and still takes the other side's."`
	Done    bool     `json:"done,omitempty" doc:"The node's end has finished, and all its bytes were sent."`
	Problem *Problem `json:"problem,omitempty" doc:"Why the channel was refused or closed."`
}
