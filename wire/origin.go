package wire

import "ringside/spec"

// UnknownRank is the world rank of a value whose line or record states none.
const UnknownRank = -1

// Origin says who reported a value, and how. A curve has the values of one origin. The zero value is an unknown one.
type Origin struct {
	Source    spec.Source `json:"source" cbor:"1,keyasint"`
	Process   int         `json:"process,omitempty" cbor:"2,keyasint,omitempty"`
	WorldRank int         `json:"world_rank,omitempty" cbor:"3,keyasint,omitempty"`
	// Label tells apart a launcher's ranks whose world rank is unknown, as torchrun's "[default0]:" does.
	Label string `json:"label,omitempty" cbor:"4,keyasint,omitempty"`
	// Alias is the script's name for a training loss that was copied to [spec.SeriesLoss].
	Alias string `json:"alias,omitempty" cbor:"5,keyasint,omitempty"`
	// Counted is that of [Logged].
	Counted bool `json:"counted,omitempty" cbor:"6,keyasint,omitempty"`
	// Lane and Task are the Lane and the ID of a [Task]. With a lane, they take the place of Process in choosing a curve's origin.
	Lane int `json:"lane,omitempty" cbor:"7,keyasint,omitempty"`
	Task int `json:"task,omitempty" cbor:"8,keyasint,omitempty"`
}
