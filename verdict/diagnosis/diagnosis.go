// Package diagnosis plans the rounds that find a bad node or link, and judges what they measure. It is pure.
//
// A survey pairs every node with two others, or with all. A node that does well
// with anyone is cleared, since a pair is only as good as its worse end. The rest
// are retested against cleared nodes, and blamed when they fail with two of them.
// A pair that keeps failing although both its ends are cleared is a bad link.
package diagnosis

import (
	"cmp"
	"slices"

	"ringside/spec"
)

// A pair's bandwidth, as a part of what is typical, is slow below slowBelow. From
// soundFrom on it clears both ends at once; in between it takes two such results.
const (
	slowBelow = 0.85
	soundFrom = 0.92
)

const (
	surveyRounds = 2
	retestRounds = 2
	// witnesses is how many cleared partners a node must fail with to be blamed.
	witnesses = 2
)

// Pair is two nodes, by index, the lower first.
type Pair [2]int

func pairOf(a, b int) Pair { return Pair{min(a, b), max(a, b)} }

func (p Pair) other(node int) int { return p[0] + p[1] - node }

// Trial is one measurement of a pair.
type Trial struct {
	Pair Pair
	Measurement
}

// Measurement is what a pair's all-reduce showed, in GB/s.
type Measurement struct {
	BusBW float64 `json:"busbw"`
	// Uncrowded is what it might have reached, had its ranks not waited for a core. It can excuse a pair, and sets no standard.
	Uncrowded float64 `json:"uncrowded,omitempty"`
	Fault     Fault   `json:"fault,omitzero"`
}

func (m Measurement) potential() float64 { return max(m.BusBW, m.Uncrowded) }

// Fault is how a test went wrong, if it did.
type Fault struct {
	Verdict spec.Verdict `json:"verdict,omitempty"` // dead or wrong
	Detail  string       `json:"detail,omitempty"`
}

// Computation is what one device made of the fixed arithmetic.
type Computation struct {
	// Model is the same on devices that must agree to the bit, and be about as fast.
	Model  string  `json:"model"`
	Shared bool    `json:"shared,omitempty"` // with other programs, as a CPU is
	GFLOPS float64 `json:"gflops"`
	Digest uint64  `json:"digest"` // of the trained weights
	Fault  Fault   `json:"fault,omitzero"`
}

// Round is a set of pairs with no node in common.
type Round struct {
	Pairs []Pair `json:"pairs"`
	// Target is set in a retest. A pair that is below it keeps trying for a while, so that passing noise blames nobody.
	Target float64 `json:"target,omitempty"`
}

// Inquiry gathers the evidence of one diagnosis.
type Inquiry struct {
	nodes  []node
	links  map[Pair]*link
	survey int // rounds
	limit  int
	rounds int
}

type node struct {
	name    string
	devices []Computation // with each device's best speed, and first fault
	links   []*link
}

type link struct {
	pair            Pair
	trials          []Trial
	best, potential float64
	surveyed        float64 // the best before any retest
}

// New begins an inquiry into the named nodes. A thorough one surveys every pair.
func New(names []string, thorough bool) *Inquiry {
	q := &Inquiry{nodes: make([]node, len(names)), links: map[Pair]*link{}, survey: surveyRounds}
	for i, name := range names {
		q.nodes[i].name = name
	}
	if thorough || len(names) == 3 { // two rounds of three nodes may never show a sound pair
		q.survey = max(seats(len(names))-1, surveyRounds)
	}
	if q.limit = q.survey + retestRounds; thorough {
		q.limit += q.survey // one node may have many links to confirm
	}
	return q
}

// AddTrial records what a pair measured.
func (q *Inquiry) AddTrial(t Trial) {
	l := q.links[t.Pair]
	if l == nil {
		l = &link{pair: t.Pair}
		q.links[t.Pair] = l
		for _, end := range t.Pair {
			q.nodes[end].links = append(q.nodes[end].links, l)
		}
	}
	if l.trials = append(l.trials, t); t.Fault.Verdict == "" {
		l.best, l.potential = max(l.best, t.BusBW), max(l.potential, t.potential())
	}
	if q.rounds <= q.survey {
		l.surveyed = l.best
	}
}

// AddComputation records what a node's device computed. Devices are first added in order.
func (q *Inquiry) AddComputation(node, device int, c Computation) {
	n := &q.nodes[node]
	if device == len(n.devices) {
		n.devices = append(n.devices, c)
		return
	}
	known := &n.devices[device]
	switch {
	case known.Fault.Verdict != "":
	case c.Fault.Verdict != "":
		known.Fault = c.Fault
	case c.Digest != known.Digest:
		known.Fault = Fault{spec.VerdictWrong, "the same training run gave different weights when it was repeated"}
	default:
		known.GFLOPS = max(known.GFLOPS, c.GFLOPS)
	}
}

// Dead reports whether a node has failed by itself, so that it takes no further part.
func (q *Inquiry) Dead(node int) bool {
	return slices.ContainsFunc(q.nodes[node].devices, func(c Computation) bool { return c.Fault.Verdict == spec.VerdictDead })
}

func (n *node) model() string {
	if len(n.devices) == 0 {
		return ""
	}
	return n.devices[0].Model
}

// upperMedian is 0 for no values. It sorts them.
func upperMedian[T cmp.Ordered](values []T) (median T) {
	if slices.Sort(values); len(values) > 0 {
		median = values[len(values)/2]
	}
	return median
}
