package wire

import (
	"time"

	"github.com/fxamacker/cbor/v2"

	"ringside/spec"
)

// Batch is the new output of all of one allocation's processes, already parsed. It is the only binary frame.
//
// An allocation has one batch in flight at a time. The server stores a batch only if it
// follows the last one that it stored, and commits Body and Progress together.
type Batch struct {
	AttemptID string `cbor:"1,keyasint"`
	// Version counts the allocation's batches, from 1.
	Version int64 `cbor:"2,keyasint"`
	// Body is a packed [BatchBody].
	Body []byte `cbor:"3,keyasint"`
	// Progress is a packed list of [StreamProgress], for all the allocation's streams as of the end of Body.
	Progress []byte `cbor:"4,keyasint"`
	// Urgent asks for a commit at once, because more output or the allocation's end is waiting.
	Urgent bool `cbor:"5,keyasint,omitempty"`
	// Summary is a packed [NodeSummary], or empty if the last one stands. A batch may have nothing else.
	Summary []byte `cbor:"6,keyasint,omitempty"`
	// SentAt is the node's clock, by which the server corrects the times in Body. A worker that states none times no steps.
	SentAt Moment `cbor:"7,keyasint,omitempty"`
}

// Encode returns the batch's frame.
func (b Batch) Encode() ([]byte, error) { return cbor.Marshal(b) }

// DecodeBatch reads a binary frame.
func DecodeBatch(frame []byte) (Batch, error) {
	var batch Batch
	err := cbor.Unmarshal(frame, &batch)
	return batch, err
}

// BatchBody is what a batch adds to its attempt.
type BatchBody struct {
	Pieces []Piece `cbor:"1,keyasint,omitempty"`
	// Series has the run's own series, each from the node's best origin.
	Series []SeriesPoints `cbor:"2,keyasint,omitempty"`
	Values []RankValues   `cbor:"3,keyasint,omitempty"`
	// Failure is set if the output could not be parsed. It stops the attempt.
	Failure *spec.Cause `cbor:"4,keyasint,omitempty"`
	// ProbeSeries has the probe's series of the whole run. They give up a name that the script uses.
	ProbeSeries []SeriesPoints `cbor:"5,keyasint,omitempty"`
	// ProbeValues is Values for what the probe measured. It has a quota of its own.
	ProbeValues []RankValues `cbor:"6,keyasint,omitempty"`
	// Steps and Saves are what a command's goodput is judged by.
	Steps []StepEnds `cbor:"7,keyasint,omitempty"`
	Saves []Save     `cbor:"8,keyasint,omitempty"`
}

// Piece is the next bytes of one stream.
type Piece struct {
	Process int    `cbor:"1,keyasint"`
	Stream  Stream `cbor:"2,keyasint"`
	Offset  int64  `cbor:"3,keyasint"`
	// Data is left out for [StreamMetrics] and [StreamLogged], of which only the series are kept. [StreamProbe] has a piece only for a warning.
	Data []byte `cbor:"4,keyasint,omitempty"`
	// Gap says why the bytes just before Offset are missing, if they are.
	Gap string `cbor:"5,keyasint,omitempty"`
	// Warnings has all that the stream has shown, if this piece changed any of it.
	Warnings []spec.Cause `cbor:"6,keyasint,omitempty"`
}

// SeriesPoints is points of one series, as two columns of one length.
type SeriesPoints struct {
	Name   string    `cbor:"1,keyasint"`
	Steps  []int64   `cbor:"2,keyasint"`
	Values []float64 `cbor:"3,keyasint"`
	// Counter is the probe's [ProbeSteps.Counter]. The series of one counter are listed together.
	Counter int64 `cbor:"4,keyasint,omitempty"`
	// Origin is set for the script's series.
	Origin Origin `cbor:"5,keyasint,omitzero"`
}

// RankValues is what one world rank reported.
type RankValues struct {
	WorldRank int `cbor:"1,keyasint"`
	// Series is a JSON list of [RankSeries], which the server stores unread. Short decimals compress better as text than as floats.
	Series []byte `cbor:"2,keyasint"`
	// Counter is the probe's [ProbeSteps.Counter].
	Counter int64 `cbor:"3,keyasint,omitempty"`
}

// RankSeries is points of one of a world rank's own series. Source, Label, Alias and Counted are those of their [Origin].
type RankSeries struct {
	Name    string       `json:"name"`
	Source  spec.Source  `json:"source,omitempty"`
	Label   string       `json:"label,omitempty"`
	Alias   string       `json:"alias,omitempty"`
	Counted bool         `json:"counted,omitempty"`
	Points  []spec.Point `json:"points"`
}

// StreamProgress is how far one stream has been read.
type StreamProgress struct {
	Process  int    `cbor:"1,keyasint"`
	Stream   Stream `cbor:"2,keyasint"`
	NextByte int64  `cbor:"3,keyasint"`
	// Reading is the parser's state as of NextByte, in JSON.
	Reading []byte `cbor:"4,keyasint,omitempty"`
}

// Receipt answers one [Batch].
type Receipt struct {
	AttemptID string `json:"attempt_id"`
	// Pause is the least time from the sending of that batch to the next, unless the next is urgent.
	Pause time.Duration `json:"pause,omitempty"`
	// Retry says that the server cannot store output just now. The worker keeps it, and tries again later.
	Retry bool `json:"retry,omitempty"`
	// Resume says that the batch did not follow the last one stored. The worker goes on from here instead.
	Resume *Resume `json:"resume,omitempty"`
}

// Resume is the last batch that the server has of an allocation. Both fields are zero if it has none.
type Resume struct {
	Version  int64  `json:"version"`
	Progress []byte `json:"progress,omitempty"`
}
