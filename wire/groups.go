package wire

// GroupPosition is how far a rank has come in one process group.
type GroupPosition struct {
	// Group is the same on all members, and differs between groups. The members are the ranks that report it.
	Group string `json:"group" cbor:"1,keyasint"`
	Size  int    `json:"size" cbor:"2,keyasint"`
	// Issued and Completed count its collectives.
	Issued    int64 `json:"issued" cbor:"3,keyasint,omitempty"`
	Completed int64 `json:"completed" cbor:"4,keyasint,omitempty"`
	// Calls has its unfinished calls, oldest first, once it has stood still for a moment.
	Calls []Call `json:"calls" cbor:"5,keyasint,omitempty"`
}

// Call is a collective, or a send or a receive.
type Call struct {
	// Number is its place among the group's collectives, from 1.
	Number int64  `json:"number" cbor:"1,keyasint,omitempty"`
	Name   string `json:"name" cbor:"2,keyasint"`
	// Shape has the sizes and types that all members must agree on.
	Shape string `json:"shape" cbor:"3,keyasint,omitempty"`
	// Peer is the world rank at the other end of a send or a receive.
	Peer *int `json:"peer" cbor:"4,keyasint,omitempty"`
}
