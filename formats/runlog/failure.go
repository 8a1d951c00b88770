package runlog

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"ringside/formats/textfile"
	"ringside/spec"
)

// Failure is a line that shows something wrong.
//
// Its Rank is whatever rank the line names, which may be one within a subgroup, or a peer. Its Node is the host that
// the line names. Its WorldRank is set only if the output states it, and no other world rank showed the same.
type Failure struct {
	spec.Cause
	// Shared says that another world rank showed the same.
	Shared bool `json:"shared,omitempty"`
	// Repeated says that the same came again, so it may be more than one rank's.
	Repeated bool `json:"repeated,omitempty"`
	// TaskLabel says that the world rank is from srun's or mpirun's label.
	TaskLabel bool `json:"task_label,omitempty"`
}

// SameAs reports whether two failures are the same error. Numbers do not count, since each rank has its own.
func (f *Failure) SameAs(other *Failure) bool {
	if f.Code != other.Code {
		return false
	}
	return f.Code != spec.CauseExit || withoutDigits(f.Evidence) == withoutDigits(other.Evidence)
}

func withoutDigits(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsDigit), "")
}

// seenAgain notes another line with the same error. worldRank is nil if that line states none.
func (f *Failure) seenAgain(worldRank *int) {
	f.Repeated = true
	if differ(f.WorldRank, worldRank) {
		f.Shared = true
		f.WorldRank = nil
	}
}

// nameInstead names another world rank than the one that printed the line, whose host is then beside the point.
func (f *Failure) nameInstead(worldRank *int) {
	if worldRank != nil {
		f.Node = ""
	}
	f.WorldRank = worldRank
}

// differ reports whether two ranks are both known, and are not the same.
func differ(a, b *int) bool { return a != nil && b != nil && *a != *b }

var (
	// worldRankInText is PyTorch's label behind a progress bar, or a rank in the default process group.
	worldRankInText = regexp.MustCompile(`\[rank(\d{1,7})\]|\[PG (?:ID )?0 [^\]]*Rank (\d{1,7})\]`)
	namedRank       = regexp.MustCompile(`\[[Rr]ank ?(\d{1,7})\]|\[PG [^\]]*Rank (\d{1,7})\]`)
	looseRank       = regexp.MustCompile(`(?:^|[\s(])[Rr]ank[ =:]+(\d{1,7})\b`)
	reportingHost   = regexp.MustCompile(`(?:^|\s)([\w.-]+)(?::\d+:\d+ \[\d+\] NCCL |: Test [A-Z]+ failure)`)
)

// labelledLine is a line of a log, with its launchers' prefix taken off.
type labelledLine struct {
	number int
	prefix textfile.Prefix
	text   []byte
}

func newFailure(line labelledLine, code, advice string) *Failure {
	f := &Failure{Cause: spec.Cause{Code: code, Line: line.number, Evidence: textfile.Excerpt(line.text), Advice: advice}}
	if m := reportingHost.FindSubmatch(line.text); m != nil {
		f.Node = textfile.Excerpt(m[1])
	}
	// A rank in the text may be one of a subgroup, or a peer, so a label comes first.
	f.Rank = line.prefix.Rank
	if f.Rank == nil {
		f.Rank = findRank(f.Evidence, namedRank, looseRank)
	}
	if worldRank, stated := line.prefix.WorldRank(); stated {
		f.WorldRank = &worldRank
		f.TaskLabel = line.prefix.Label != textfile.LabelPyTorch
	} else {
		f.WorldRank = findRank(f.Evidence, worldRankInText)
	}
	return f
}

// findRank gives the number that the first matching pattern captures, or nil.
func findRank(text string, patterns ...*regexp.Regexp) *int {
	for _, pattern := range patterns {
		if m := pattern.FindStringSubmatch(text); m != nil {
			rank, _ := strconv.Atoi(strings.Join(m[1:], "")) // the patterns admit only short numbers
			return &rank
		}
	}
	return nil
}
