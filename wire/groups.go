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
	// Last has a few of its latest collectives, in any order, once it has stood still or is gone. They may have finished,
	// since some members can finish a collective in which the sizes differ.
	Last []Call `json:"last" cbor:"7,keyasint,omitempty"`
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

// LastCallSuffix takes the place of ".json" in the name of the file that has a probe's last few gloo collectives, one a line.
// The probe writes each before it makes it, because gloo may abort the process at once if the ranks' sizes differ.
const LastCallSuffix = ".call"

// maxLastCallsBytes bounds what is read of that file.
const maxLastCallsBytes = 1024

// AddLastCall adds the contents of that file to the report. It passes over a line that is malformed.
func (r *RankReport) AddLastCall(contents []byte) {
	r.Groups = slices.Clone(r.Groups)
	for line := range bytes.Lines(contents[:min(len(contents), maxLastCallsBytes)]) {
		var last struct {
			Call
			Group string `json:"group"`
			Size  int    `json:"size"`
		}
		if json.Unmarshal(line, &last) != nil || last.Number <= 0 {
			continue
		}
		i := slices.IndexFunc(r.Groups, func(g GroupPosition) bool { return g.Group == last.Group })
		if i < 0 {
			i = len(r.Groups)
			r.Groups = append(r.Groups, GroupPosition{Group: last.Group, Size: last.Size})
		}
		r.Groups[i].Last = append(slices.Clip(r.Groups[i].Last), last.Call)
	}
}
