package wire

import (
	"strconv"

	"ringside/spec"
)

// DiagnosisLeaders is how many nodes can lead a diagnosis. The first of them that has not been dropped does.
const DiagnosisLeaders = 3

// DroppedKeys starts the rendezvous keys in which the server says that a diagnosis goes on without a node. Each holds a [Dropped].
const DroppedKeys = "diagnose/dropped/"

// DroppedKey is the key for the node at a place in its attempt.
func DroppedKey(place int) string { return DroppedKeys + strconv.Itoa(place) + "/" }

// Dropped says why a diagnosis goes on without a node.
type Dropped struct {
	Node string `json:"node"`
	// Verdict is undecided if nothing shows that its hardware is at fault.
	Verdict spec.Verdict `json:"verdict"`
	Detail  string       `json:"detail"`
}

// ExitWithCause is the exit code of a built-in rank that has said why it fails. Any other but 0 is a crash.
const ExitWithCause = 1

// DiagnosisPart is one piece of a diagnosis's result. Each adds nodes and pairs, and the last has the other fields too.
type DiagnosisPart struct {
	spec.Diagnosis
	// First discards the parts before it, which are from a leader that did not get to its last.
	First bool `json:"first,omitempty"`
	More  bool `json:"more,omitempty"`
}

// Join adds the part to those before it, if any.
func (p DiagnosisPart) Join(before *spec.Diagnosis) *spec.Diagnosis {
	if before != nil && !p.First {
		p.Nodes = append(before.Nodes, p.Nodes...)
		p.Pairs = append(before.Pairs, p.Pairs...)
	}
	return &p.Diagnosis
}
