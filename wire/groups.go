package wire

import (
	"bytes"
	"encoding/json"
	"slices"
)

// GroupPosition is how far a rank has come in one process group.
type GroupPosition struct {
	// Group is the same on all members, and differs between groups. The members are the ranks that report it.
	Group string `json:"group" cbor:"1,keyasint"`
	Size  int    `json:"size" cbor:"2,keyasint"`
	// Issued counts its collectives. Completed counts those before the first that is known to be unfinished.
	Issued    int64 `json:"issued" cbor:"3,keyasint,omitempty"`
	Completed int64 `json:"completed" cbor:"4,keyasint,omitempty"`
	// Calls has its unfinished calls, oldest first, once it has stood still for a moment. A call that failed stays.
	// If the script ended in a call that is not known, it has the latest ones.
	Calls []Call `json:"calls" cbor:"5,keyasint,omitempty"`
	// Unconfirmed says that the rank may be waiting in a collective that Calls lacks, since no flight recorder tells.
	Unconfirmed bool `json:"unconfirmed" cbor:"6,keyasint,omitempty"`
	// Last is the last collective that a process that is gone called from Python. It may have finished.
	Last *Call `json:"-" cbor:"7,keyasint,omitempty"`
}

// Call is a collective, or a send or a receive.
type Call struct {
	// Number is its place among the group's collectives, from 1. It is 0 for a send or a receive.
	Number int64  `json:"number" cbor:"1,keyasint,omitempty"`
	Name   string `json:"name" cbor:"2,keyasint"`
	// Shape has the size and type that all members must agree on, as in "1,024 float32". It is empty if they may differ.
	Shape string `json:"shape" cbor:"3,keyasint,omitempty"`
	// Peer is the world rank at the other end of a send or a receive. It is nil for a receive from any member.
	Peer *int `json:"peer" cbor:"4,keyasint,omitempty"`
}

// Ending is how a rank's script ended. It is empty while the script runs, and for a process that was killed.
type Ending string

// The ways in which a script ends.
const (
	EndedNormally Ending = "normally"
	// EndedInCall is an exception from a collective, a send or a receive, as after a timeout or the loss of a peer.
	EndedInCall Ending = "in-call"
	// EndedInError is any other exception, or an exit with a status other than 0.
	EndedInError Ending = "in-error"
)

// LastCallSuffix takes the place of ".json" in the name of the file that holds a probe's last gloo collective.
// The probe writes it before each call, because gloo may abort the process at once if the ranks' sizes differ.
const LastCallSuffix = ".call"

// MaxLastCallBytes is the most that needs to be read of that file.
const MaxLastCallBytes = 256

// AddLastCall adds the contents of that file to the report. It ignores anything malformed.
func (r *RankReport) AddLastCall(contents []byte) {
	var last struct {
		Call
		Group string `json:"group"`
		Size  int    `json:"size"`
	}
	line, _, _ := bytes.Cut(contents, []byte("\n"))
	if len(line) > MaxLastCallBytes || json.Unmarshal(line, &last) != nil || last.Number <= 0 {
		return
	}
	r.Groups = slices.Clone(r.Groups)
	i := slices.IndexFunc(r.Groups, func(g GroupPosition) bool { return g.Group == last.Group })
	if i < 0 {
		i = len(r.Groups)
		r.Groups = append(r.Groups, GroupPosition{Group: last.Group, Size: last.Size})
	}
	r.Groups[i].Last = &last.Call
}
