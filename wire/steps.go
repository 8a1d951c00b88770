package wire

import (
	"cmp"
	"time"

	"ringside/spec"
)

// Moment is a time in seconds since 1970, as Python and TensorBoard give it. On the wire it is by a node's clock.
type Moment = float64

// MomentOf converts a time.
func MomentOf(t time.Time) Moment { return float64(t.UnixMicro()) / 1e6 }

// StepSource says by which reports some steps are known. Only the steps of one source can be compared.
type StepSource struct {
	Source spec.Source `cbor:"1,keyasint,omitempty"`
	// Loss is the script's name for the training loss. It is empty for the steps of all its other values.
	Loss string `cbor:"2,keyasint,omitempty"`
	// Probe says that these are the optimizer's steps, as each process counts them.
	Probe bool `cbor:"3,keyasint,omitempty"`
	// Calls says that these are a library's count of calls, as for [Logged.Counted].
	Calls bool `cbor:"4,keyasint,omitempty"`
}

// StepSourceOf is the source of the steps of a script's series.
func StepSourceOf(name string, from Origin) StepSource {
	source := StepSource{Source: from.Source, Calls: from.Counted}
	if name == spec.SeriesLoss {
		source.Loss = cmp.Or(from.Alias, name)
	}
	return source
}

// StepEnd is when a step was reported.
type StepEnd struct {
	_    struct{} `cbor:",toarray"`
	Step int64    `json:"step"`
	At   Moment   `json:"at"`
}

// StepEnds is the steps that one source has reported, in order.
type StepEnds struct {
	From StepSource `cbor:"1,keyasint"`
	// Counted says that the script did not state these numbers, so they do not show where it resumed.
	Counted bool      `cbor:"2,keyasint,omitempty"`
	Ends    []StepEnd `cbor:"3,keyasint"`
}

// Save is how long a rank has taken to write its checkpoint after a step, and when it was done.
type Save struct {
	_       struct{} `cbor:",toarray"`
	Step    int64    `json:"step"`
	At      Moment   `json:"at"`
	Seconds float64  `json:"seconds"`
}
