package verdict

import (
	"cmp"
	"io"

	"ringside/formats/runlog"
	"ringside/formats/textfile"
	"ringside/spec"
)

// SavedLog is all that a log from elsewhere shows.
type SavedLog struct {
	Sweeps   []spec.Sweep      `json:"sweeps"`
	Series   []spec.Series     `json:"series"`
	Cause    *spec.Cause       `json:"cause"`
	Warnings []spec.Cause      `json:"warnings"`
	Problems textfile.Problems `json:"problems,omitempty"` // lines that were left out, or are ambiguous
	Matches  map[int]string    `json:"-"`
}

// NothingToRead says what a log that is [SavedLog.Empty] lacks.
const NothingToRead = "has nothing to read: no nccl-tests table, no loss or MLLOG values, and no known failure"

// Empty reports whether the log shows nothing.
func (l *SavedLog) Empty() bool {
	return len(l.Sweeps) == 0 && len(l.Series) == 0 && l.Cause == nil && len(l.Warnings) == 0
}

// ReadLog judges a saved log as a live run's is judged, for the log checks and the pattern of a valid spec.
func ReadLog(r io.Reader, s *spec.Spec) (*SavedLog, error) {
	saved, err := runlog.ReadSaved(r, s)
	if err != nil {
		return nil, err
	}
	// The lists are never null in JSON.
	return &SavedLog{
		Sweeps:   append([]spec.Sweep{}, saved.Sweeps...),
		Series:   append([]spec.Series{}, saved.Series...),
		Cause:    cmp.Or(saved.Failures.Cause(), saved.Nonfinite, WrongElements(saved.Sweeps)),
		Warnings: append([]spec.Cause{}, saved.Failures.Warnings()...),
		Problems: saved.Problems,
		Matches:  saved.Matches,
	}, nil
}
