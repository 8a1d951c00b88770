package runlog

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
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
	// PID is the process that printed the line, if the line says. Scattered says that another host showed the same.
	PID       int  `json:"pid,omitempty"`
	Scattered bool `json:"scattered,omitempty"`
	// Stop says that the job or the rank was asked to stop, which Ringside may have done itself.
	Stop bool `json:"stop,omitempty"`
	// Struck says that a launcher reports a death by a signal, such as SIGSEGV, that no peer's failure leads to.
	Struck bool `json:"struck,omitempty"`
	// AtExit says that ranks also print the line while a healthy job ends.
	AtExit bool `json:"at_exit,omitempty"`
	// Vague says that the line only passes on a failure from elsewhere.
	Vague bool `json:"vague,omitempty"`
}

// SameAs reports whether two failures are the same error. Numbers do not count, since each rank has its own.
func (f *Failure) SameAs(other *Failure) bool {
	if f.Code != other.Code || f.Stop != other.Stop {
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
		f.share()
	}
}

// share notes that several world ranks showed the failure, so it names none.
func (f *Failure) share() {
	f.Shared = true
	f.WorldRank = nil
}

// merge takes in another line with the same error. NCCL's line has the host and PyTorch's has the rank,
// so one fills in what the other lacks. Where they differ, neither is named.
func (f *Failure) merge(next *Failure) {
	// A task may be a launcher with many world ranks, so its label gives way to any other.
	switch {
	case f.TaskLabel && !next.TaskLabel && next.WorldRank != nil:
		f.WorldRank = nil
	case next.TaskLabel && !f.TaskLabel && f.WorldRank != nil:
		next.WorldRank = nil
	}
	f.seenAgain(next.WorldRank)
	if differentHosts(f.Node, next.Node) {
		f.Scattered = true
		f.Node = ""
	}
	if f.Scattered || f.PID != 0 && next.PID != 0 && f.PID != next.PID {
		f.share()
	}
	if f.Node == "" && !f.Scattered {
		f.Node = next.Node
	}
	if f.PID == 0 {
		f.PID = next.PID
	}
	if f.WorldRank == nil && next.WorldRank != nil && !f.Shared {
		f.Rank = next.WorldRank
		f.WorldRank = next.WorldRank
		f.TaskLabel = next.TaskLabel
	}
}

// differ reports whether two ranks are both known, and are not the same.
func differ(a, b *int) bool { return a != nil && b != nil && *a != *b }

var (
	// worldRankInText is PyTorch's label behind a progress bar, or a rank in the default process group.
	worldRankInText = regexp.MustCompile(`\[rank(\d{1,7})\]|\[PG (?:ID )?0 [^\]]*Rank (\d{1,7})\]`)
	namedRank       = regexp.MustCompile(`\[[Rr]ank ?(\d{1,7})\]|\[PG [^\]]*Rank (\d{1,7})\]`)
	looseRank       = regexp.MustCompile(`(?:^|[\s(])[Rr]ank[ =:]+(\d{1,7})\b`)
)

// lazy compiles an expression on first use, and not at each start of the program.
func lazy(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// labelledLine is a line of a log, with its launchers' prefix taken off.
type labelledLine struct {
	number int
	prefix textfile.Prefix
	text   []byte
	// margin is the length of what a logger has put before an exception.
	margin int
	// quotedFor is the world rank whose exception this is, in torchrun's report.
	quotedFor *int
}

// message is the line without a logger's margin.
func (l labelledLine) message() []byte { return l.text[l.margin:] }

func newFailure(line labelledLine, code, advice string) *Failure {
	f := &Failure{Cause: spec.Cause{Code: code, Line: line.number, Evidence: textfile.Excerpt(line.message()), Advice: advice}}
	f.Node, f.PID = placeOf(line.text)
	head := textfile.Excerpt(line.text)
	// A rank in the text may be one of a subgroup, or a peer, so a label comes first.
	f.Rank = line.prefix.Rank
	if f.Rank == nil {
		f.Rank = findRank(head, namedRank, looseRank)
	}
	worldRank, stated := line.prefix.WorldRank()
	switch {
	case line.quotedFor != nil:
		f.WorldRank = line.quotedFor
	case stated:
		f.WorldRank = &worldRank
		f.TaskLabel = line.prefix.Label != textfile.LabelPyTorch
	default:
		f.WorldRank = findRank(head, worldRankInText)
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
