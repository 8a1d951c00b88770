package runlog

import (
	"bytes"
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"ringside/formats/textfile"
	"ringside/spec"
)

// weight says how much a failure explains.
type weight int

const (
	root    weight = iota // a known fault
	crash                 // an error of the program's own, which we have no code for
	echo                  // what a healthy rank sees of another's failure
	passing               // a complaint that programs often outlive
	vague                 // something failed, and this line does not say what
	weights
)

// Failures finds causes in a log, line by line. The zero value is ready, and it survives JSON.
type Failures struct {
	First       [weights]*spec.Cause `json:"first"`
	Tracebacks  int                  `json:"tracebacks,omitempty"`   // Python's, whose last line has not come
	PluginError *spec.Cause          `json:"plugin_error,omitempty"` // of NCCL's network plugin
	Sockets     bool                 `json:"sockets,omitempty"`      // whether a rank chose them
	FastNetwork bool                 `json:"fast_network,omitempty"` // whether a rank chose anything else
}

// Cause is the failure that explains the others, or nil. When one rank dies the
// rest fail with resets and timeouts, so those count only when nothing else does.
func (s *Failures) Cause() *spec.Cause {
	// On one rank, an exception is often only the wrapping of the line that tells more.
	known, own, heard := s.First[root], s.First[crash], s.First[echo]
	switch {
	case known != nil && (own == nil || known.Line < own.Line || !differentRanks(known, own)):
		return known
	case own != nil && (heard == nil || own.Line < heard.Line || differentRanks(own, heard)):
		return own
	}
	return cmp.Or(heard, s.First[passing], s.First[vague])
}

func differentRanks(a, b *spec.Cause) bool {
	return a.Rank != nil && b.Rank != nil && *a.Rank != *b.Rank
}

// Warnings are what slows a run down without failing it: socket-fallback.
func (s *Failures) Warnings() []spec.Cause {
	if s.PluginError == nil || (s.FastNetwork && !s.Sockets) {
		return nil
	}
	return []spec.Cause{*s.PluginError}
}

// Forget drops the failures so far, for a program that has plainly outlived them.
func (s *Failures) Forget() { s.First, s.Tracebacks = [weights]*spec.Cause{}, 0 }

var (
	// sourceCode is a line of a traceback that quotes a program, which may quote an error.
	sourceCode = regexp.MustCompile(`^\s+(?:raise|if|elif|except|assert|return|print|File)\b`)
	// harmless marks a line on which a program says that it can do without something.
	harmless = regexp.MustCompile(`(?i)warn|\binfo\b|\bdebug\b|\bignor|retrying|will retry|falling back|\[W[ \d]|(?:^| )W\d{4} |: W `)

	exceptionLine = regexp.MustCompile(`^ ?(?:[a-z_][\w.]*\.)?(?:[A-Z]\w*)?(?:Error|Exception)(?::|$)`)
	// wrapper is an exception that only passes on a failure from elsewhere.
	wrapper = regexp.MustCompile(`NCCL|nccl\w+Error|Dist\w+Error|ChildFailedError|SignalException|ProcessRaisedException|ProcessExitedException|` +
		`CalledProcessError|Rendezvous\w*Error|DataLoader worker|BrokenPipeError|EOFError|Caught \w+ in`)

	pluginError = regexp.MustCompile(`(?i)NET/(?:OFI|Plugin|UCX|FasTrak|GPUDirectTCPX).*(?:initiali[sz]ation failed|(?:failed|unable) to init|` +
		`(?:unable to|couldn't|could not) find (?:a |any )|no eligible providers|only EFA provider is supported)|Failed to initialize NET plugin`)
)

// Line takes the log's next line.
func (s *Failures) Line(line textfile.Line) {
	if !worthMatching().In(line.Text) {
		return
	}
	prefix, text := textfile.CutPrefix(line.Text)
	if sourceCode.Match(text) {
		return
	}
	found := func(first **spec.Cause, code, advice string) {
		if *first == nil {
			*first = newFailure(line.Number, prefix, text, code, advice)
		}
	}
	if _, network, chosen := bytes.Cut(text, []byte("NCCL INFO Using network ")); chosen {
		sockets := bytes.HasPrefix(network, []byte("Socket"))
		s.Sockets, s.FastNetwork = s.Sockets || sockets, s.FastNetwork || !sockets
		return
	}
	if bytes.Contains(text, []byte(" NET")) && pluginError.Match(text) {
		found(&s.PluginError, spec.CauseSocketFallback, socketFallbackAdvice)
		return
	}
	if bytes.Contains(text, []byte("Traceback (most recent call last)")) {
		s.Tracebacks++
		return
	}
	raised := s.Tracebacks > 0 && exceptionLine.Match(text)
	if raised {
		s.Tracebacks--
	}
	if signature := signatureOf(text, raised); signature != nil {
		found(&s.First[signature.weight], signature.code, signature.advice)
		return
	}
	switch {
	case raised && wrapper.Match(text):
		found(&s.First[vague], spec.CauseExit, elsewhereAdvice)
	case raised:
		found(&s.First[crash], spec.CauseExit, "The program raised this exception. The traceback above it says where.")
	}
}

var (
	namedRank   = regexp.MustCompile(`\[[Rr]ank ?(\d{1,7})\]|\[PG [^\]]*Rank (\d{1,7})\]`)
	looseRank   = regexp.MustCompile(`(?:^|[\s(])[Rr]ank[ =:]+(\d{1,7})\b`)
	reportsHost = regexp.MustCompile(`(?:^|\s)([\w.-]+)(?::\d+:\d+ \[\d+\] NCCL |: Test [A-Z]+ failure)`)
)

func newFailure(number int, prefix textfile.Prefix, text []byte, code, advice string) *spec.Cause {
	failure := &spec.Cause{Code: code, Rank: prefix.Rank, Line: number, Evidence: textfile.Excerpt(text), Advice: advice}
	if m := reportsHost.FindSubmatch(text); m != nil {
		failure.Node = textfile.Excerpt(m[1])
	}
	// A rank in the text may be one of a subgroup, or a peer, so a label comes first.
	for _, pattern := range []*regexp.Regexp{namedRank, looseRank} {
		if m := pattern.FindStringSubmatch(failure.Evidence); m != nil && failure.Rank == nil {
			rank, _ := strconv.Atoi(strings.Join(m[1:], "")) // the patterns admit only short numbers
			failure.Rank = &rank
		}
	}
	return failure
}
