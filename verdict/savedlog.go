package verdict

import (
	"cmp"
	"io"

	"ringside/formats/nccltests"
	"ringside/formats/textfile"
	"ringside/formats/trainlog"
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

// maxSources bounds the processes of one log that are told apart.
const maxSources = 1 << 15

// ReadLog reads a saved log as a live run's is read, for the log checks and the pattern of a valid spec.
func ReadLog(r io.Reader, s *spec.Spec) (*SavedLog, error) {
	var (
		reading Reading
		points  Points
		tables  nccltests.Reader
	)
	watch, sources := NewWatch(s), map[string]*trainlog.Reader{"": {}}
	watch.series = true
	err := textfile.Scan(r, func(line textfile.Line) {
		prefix, _ := textfile.CutPrefix(line.Text)
		if prefix.Bare || sources[prefix.Source] == nil && len(sources) >= maxSources {
			prefix.Source = ""
		}
		if sources[prefix.Source] == nil {
			sources[prefix.Source] = &trainlog.Reader{}
		}
		reading.line(line, watch, sources[prefix.Source], points.Add)
		tables.Line(line)
	})
	if err != nil {
		return nil, err
	}
	log := &SavedLog{
		Series: append([]spec.Series{}, points.Series...), Cause: cmp.Or(reading.Signs.Cause(), reading.Nonfinite),
		Warnings: append([]spec.Cause{}, reading.Signs.Warnings()...), Matches: reading.Matches,
	}
	sweeps, problems := tables.Finish()
	log.Sweeps, log.Problems = append([]spec.Sweep{}, sweeps...), problems
	if log.Cause == nil {
		log.Cause = WrongElements(sweeps)
	}
	if points.Count >= MaxPoints {
		log.Problems.Addf(0, "only its first %d points were read", MaxPoints)
	}
	return log, nil
}
