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
	// Last has the values for metric checks.
	Last runlog.LastValues `json:"-"`
	// shared says that several world ranks printed the cause.
	shared bool
}

// NothingToRead says what a log that is [SavedLog.Empty] lacks.
const NothingToRead = "has nothing to read: no nccl-tests table, no loss or MLLOG values, and no known failure"

// Summary words the log's cause, which must not be nil. A saved log has no processes of ours, so whatever rank
// its line names is called a rank, unless others printed the same.
func (l *SavedLog) Summary() string {
	cause := *l.Cause
	if !l.shared {
		cause.WorldRank = cmp.Or(cause.WorldRank, cause.Rank)
	}
	cause.Rank = nil
	return Summarise(&cause)
}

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
	cause := WrongElements(saved.Sweeps)
	failure := cmp.Or(saved.Cause(), saved.Nonfinite)
	if failure != nil {
		cause = judgeSaved(failure, saved.Failures.Watchdog)
	}
	warnings := saved.Failures.Warnings()
	if copies := SeparateCopies(saved.Sweeps); copies != nil {
		warnings = append(warnings, *copies)
	}
	if saved.Dropped != nil {
		warnings = append(warnings, *saved.Dropped)
	}
	// The lists are never null in JSON.
	return &SavedLog{
		Sweeps:   append([]spec.Sweep{}, saved.Sweeps...),
		Series:   append([]spec.Series{}, saved.Series...),
		Cause:    cause.WithOrigin(),
		Warnings: spec.WithOrigins(warnings),
		Problems: saved.Problems,
		Matches:  saved.Matches,
		Last:     saved.Last,
		shared:   failure != nil && failure.Shared,
	}, nil
}

// judgeSaved takes the name out of a failure whose rank only waited, or lost a peer.
func judgeSaved(failure *runlog.Failure, watchdog runlog.Watchdog) *spec.Cause {
	cause := failure.Cause
	if odd := compareWaits(watchdog); odd != nil && cause.Code == spec.CauseCollectiveTimeout {
		odd.Rank = odd.WorldRank
		return odd
	}
	if isEcho(cause.Code) || failure.Stop && cause.WorldRank == nil {
		NameNobody(&cause)
		cause.Line = failure.Line // there is only one log
	}
	return &cause
}
