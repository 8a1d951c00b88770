package wire

import (
	"unicode/utf8"

	"ringside/spec"
)

// Stream is one of the byte sequences that a process produces.
type Stream string

// The streams of a process.
const (
	// StreamLog is its standard output and error, as one.
	StreamLog Stream = "log"
	// StreamEvents is one JSON [Event] a line, which a built-in rank writes to [EventsFD].
	StreamEvents Stream = "events"
	// StreamMetrics is the whole lines that a command appends to RINGSIDE_METRICS.
	StreamMetrics Stream = "metrics"
	// StreamEnvironment is one line: a JSON object of the variables that a command's rank was started with, masked.
	StreamEnvironment Stream = "environment"
	// StreamProbe is the lines of [ProbeSteps] that a command's probes append. Only the series are kept, and it is no sign of life for stall_timeout.
	StreamProbe Stream = "probe"
	// StreamLogged is the lines of [Logged] from a command's probes and TensorBoard's files. Only the series are kept.
	StreamLogged Stream = "logged"
)

// Limits on output.
const (
	// MaxOutputBytes bounds the data of one frame of [Output], all entries together.
	MaxOutputBytes = 1 << 20
	// MaxEventBytes bounds one line of [StreamEvents].
	MaxEventBytes = MaxOutputBytes
	// LogHeadBytes and LogTailBytes are what is kept of one process's log, in the
	// spool and in the database alike. What lies between is dropped.
	LogHeadBytes = 64 << 20
	LogTailBytes = 64 << 20
)

// SpoolFileBytes is the unit in which a node deletes spooled output.
const SpoolFileBytes = 4 << 20

// Why bytes of a log are missing. Each completes the sentence "N bytes dropped here, ...".
const (
	GapRankQuota   = "past the log quota of a rank"
	GapRunQuota    = "past the log quota of the run"
	GapEitherQuota = "past the log quota of a rank or of the run"
	GapDisk        = "because the node could not write them to its disk"
	GapRestore     = "because the database was restored to a time before they were stored"
)

// Position is a place in one stream of one process.
type Position struct {
	AttemptID string `json:"attempt_id"`
	Process   int    `json:"process"`
	Stream    Stream `json:"stream"`
	Offset    int64  `json:"offset"`
}

// Output is bytes from a position on. The server drops what it already has, and
// takes an offset beyond that as a gap. While the process may still write, log
// data ends on a whole UTF-8 character and event data on a whole line.
type Output struct {
	Position
	Data []byte `json:"data"`
}

// WholeCharacters is the length of data, less a UTF-8 character that has only begun. Logs are cut there.
func WholeCharacters(data []byte) int {
	for i := len(data) - 1; i >= 0 && i > len(data)-utf8.UTFMax; i-- {
		if utf8.RuneStart(data[i]) {
			if !utf8.FullRune(data[i:]) {
				return i
			}
			break
		}
	}
	return len(data)
}

// Ack says that the server needs nothing of a stream before the offset, which
// may lie beyond what was just sent.
type Ack = Position

// Event is one result of a built-in rank. One field is set, other than Ends.
type Event struct {
	Series []spec.Series `json:"series,omitempty"`
	// Ends comes with the first rank's Series, and has the time of each of their steps.
	Ends []StepEnd `json:"ends,omitempty"`
	Save *Save     `json:"save,omitempty"`
	// Sweep describes a sweep, without rows. It comes before the first of them,
	// and may come again when more is known.
	Sweep *spec.Sweep    `json:"sweep,omitempty"`
	Row   *spec.SweepRow `json:"row,omitempty"`
	// Check replaces any earlier one of its name.
	Check *spec.Check `json:"check,omitempty"`
	// Cause says why the rank is about to fail. It may blame another rank; the
	// server fills in the node, and the rank if it is nil.
	Cause *spec.Cause `json:"cause,omitempty"`
	// Warning is what looks wrong, but is no reason to stop.
	Warning   *spec.Cause    `json:"warning,omitempty"`
	Diagnosis *DiagnosisPart `json:"diagnosis,omitempty"`
	// Fabric may come again when more is known.
	Fabric *spec.Fabric `json:"fabric,omitempty"`
}
