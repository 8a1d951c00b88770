package drills

import (
	"time"

	"ringside/spec"
)

// family is the faults that one kind of verdict answers.
type family int

const (
	hangs family = iota
	paces
	nans
)

// familyOf counts any way in which a run can fail among the hangs, since a rank that leaves or disagrees can cause any.
func familyOf(code string) family {
	switch code {
	case spec.CauseStraggler, spec.CauseInputBound:
		return paces
	case spec.CauseNonfiniteGradient, spec.CauseNonfiniteLoss:
		return nans
	default:
		return hangs
	}
}

// fault is something that testdata/plant.py can do to a rank.
type fault struct {
	name   string
	family family
	// code is the verdict that it must get. A timeout ends the run as collective-timeout.
	code string
	// says is what the evidence must contain.
	says string
	// fatal says that the run cannot go on after it.
	fatal bool
}

var (
	blockedInData    = fault{name: "blocked-in-data", code: spec.CauseHang}
	blockedInForward = fault{name: "blocked-in-forward", code: spec.CauseHang}
	spinning         = fault{name: "spinning", code: spec.CauseHang}
	stopped          = fault{name: "stopped", code: spec.CauseHang}

	gone            = fault{name: "gone", code: spec.CauseHang, says: "ended", fatal: true}
	timeout         = fault{name: "timeout", code: spec.CauseHang, fatal: true}
	otherCollective = fault{name: "other-collective", code: spec.CauseCollectiveMismatch, fatal: true}
	otherSize       = fault{name: "other-size", code: spec.CauseCollectiveMismatch, fatal: true}

	slowCompute = fault{name: "slow-compute", family: paces, code: spec.CauseStraggler, says: "comput"}
	slowData    = fault{name: "slow-data", family: paces, code: spec.CauseStraggler, says: "data"}
	inputBound  = fault{name: "input-bound", family: paces, code: spec.CauseInputBound}

	nanBatch    = fault{name: "nan-batch", family: nans, code: spec.CauseNonfiniteGradient}
	nanLoss     = fault{name: "nan-loss", family: nans, code: spec.CauseNonfiniteGradient}
	nanGradient = fault{name: "nan-gradient", family: nans, code: spec.CauseNonfiniteGradient}
)

// everyRank is the rank of a fault that all have, and for which none may be named.
const everyRank = -1

// order tells plant.py what to do.
type order struct {
	Number         int    `json:"number"`
	Fault          string `json:"fault"`
	Rank           int    `json:"rank"`
	Step           int64  `json:"step"`
	Block          int    `json:"block"`
	Heartbeat      bool   `json:"heartbeat,omitempty"`
	TimeoutSeconds int    `json:"timeout_seconds,omitempty"`
}

// strike is what plant.py says that it did.
type strike struct {
	At       float64 `json:"at"`
	PID      int     `json:"pid"`
	Node     string  `json:"node"`
	Step     int64   `json:"step"`
	File     string  `json:"file"`
	Line     int     `json:"line"`
	Function string  `json:"function"`
	Tensor   string  `json:"tensor"`
}

func (s strike) time() time.Time { return time.UnixMicro(int64(s.At * 1e6)) }

// drill is one fault on one rank, and what came of it.
type drill struct {
	fault
	order order
	// delay is how many steps after the drill before it begins.
	delay int64
	// unreadable says that nothing can read the rank's stack, since it is stopped and there is no py-spy.
	// The verdict must then say that the place it gives is only where the rank was last seen.
	unreadable bool

	strike    strike
	sightings []sighting
	// steps is how many the rank took until the fault was named.
	steps int64
	// withdrawal is how long a hang's warning outlasted it.
	withdrawal time.Duration
	// over is when that warning was gone. The drill explains none that comes later.
	over time.Time
}
