package runlog

import (
	"bytes"
	"cmp"
	"regexp"

	"ringside/formats/textfile"
	"ringside/spec"
)

// weight says how much a failure explains. Stored readings depend on the order.
type weight int

const (
	root    weight = iota // a known fault
	crash                 // an error of the program's own, which we have no code for
	echo                  // what a healthy rank sees of another's failure
	passing               // a complaint that programs often outlive
	vague                 // something failed, and this line does not say what
	weights
)

// Failures finds failures in a log by their signatures, line by line. The zero value is ready, and it survives JSON.
type Failures struct {
	// First has the first failure of each weight.
	First [weights]*Failure `json:"first,omitzero"`
	Exits Exits             `json:"exits,omitzero"`
	// Tracebacks counts the Python tracebacks whose last line has not come.
	Tracebacks int `json:"tracebacks,omitempty"`

	// PluginError is the first error of NCCL's network plugin.
	PluginError *Failure `json:"plugin_error,omitempty"`
	// Sockets says that a rank's NCCL chose TCP sockets, and FastNetwork that a rank's chose anything else.
	Sockets     bool `json:"sockets,omitempty"`
	FastNetwork bool `json:"fast_network,omitempty"`
}

// Cause is the failure that explains the log's others, or nil. Its world rank takes the launcher's report into account.
func (s *Failures) Cause() *Failure {
	first := s.first()
	if first == nil {
		return nil
	}
	cause := *first
	if cause.TaskLabel && s.Exits.Torchrun {
		cause.WorldRank = nil
	}
	switch {
	case cause.Code == spec.CausePeerUnreachable:
		// The rank that printed this only lost its peer. The launcher may know which.
		if s.Exits.Several || differ(cause.WorldRank, s.Exits.First) {
			cause.nameInstead(s.Exits.Only())
		}
	case first == s.First[echo]: // a timeout keeps the rank that waited
	case first == s.First[vague] && (s.Exits.First != nil || s.Exits.Several):
		cause.nameInstead(s.Exits.Only())
	case cause.WorldRank == nil && !cause.Repeated:
		cause.WorldRank = s.Exits.Only()
	}
	return &cause
}

// first picks among the weights. When one rank dies the rest fail with resets
// and timeouts, so those count only when nothing else does.
func (s *Failures) first() *Failure {
	known := s.First[root]
	own := s.First[crash]
	echoed := s.First[echo]
	// On one rank, an exception often only wraps the line that tells more.
	switch {
	case known != nil && (own == nil || known.Line < own.Line || !differ(known.Rank, own.Rank)):
		return known
	case own != nil && (echoed == nil || own.Line < echoed.Line || differ(own.Rank, echoed.Rank)):
		return own
	}
	return cmp.Or(echoed, s.First[passing], s.First[vague])
}

// Warnings are what slows a run down without failing it. So far that is only socket-fallback.
func (s *Failures) Warnings() []spec.Cause {
	if s.PluginError == nil || (s.FastNetwork && !s.Sockets) {
		return nil
	}
	return []spec.Cause{s.PluginError.Cause}
}

// Forget drops the failures so far, for a program that has plainly outlived them.
func (s *Failures) Forget() {
	s.First = [weights]*Failure{}
	s.Exits = Exits{}
	s.Tracebacks = 0
}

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
func (s *Failures) Line(whole textfile.Line) {
	if !worthMatching().In(whole.Text) {
		return
	}
	prefix, text := textfile.CutPrefix(whole.Text)
	if sourceCode.Match(text) {
		return
	}
	line := labelledLine{number: whole.Number, prefix: prefix, text: text}
	if s.networkLine(line) {
		return
	}
	if bytes.Contains(text, []byte("Traceback (most recent call last)")) {
		s.Tracebacks++
		return
	}
	s.Exits.line(text)
	raised := s.Tracebacks > 0 && exceptionLine.Match(text)
	if raised {
		s.Tracebacks--
	}
	switch found := signatureOf(text, raised); {
	case found != nil:
		s.add(found.weight, line, found.code, found.advice)
	case raised && wrapper.Match(text):
		s.add(vague, line, spec.CauseExit, elsewhereAdvice)
	case raised:
		s.add(crash, line, spec.CauseExit, "The program raised this exception. The traceback above it says where.")
	}
}

// networkLine reads a line about NCCL's choice of network, and reports whether it was one.
func (s *Failures) networkLine(line labelledLine) bool {
	if _, network, chosen := bytes.Cut(line.text, []byte("NCCL INFO Using network ")); chosen {
		if bytes.HasPrefix(network, []byte("Socket")) {
			s.Sockets = true
		} else {
			s.FastNetwork = true
		}
		return true
	}
	if !bytes.Contains(line.text, []byte(" NET")) || !pluginError.Match(line.text) {
		return false
	}
	s.PluginError = keepFirst(s.PluginError, line, spec.CauseSocketFallback, socketFallbackAdvice)
	return true
}

func (s *Failures) add(w weight, line labelledLine, code, advice string) {
	s.First[w] = keepFirst(s.First[w], line, code, advice)
}

// keepFirst gives the line's failure if there is none yet. Otherwise it gives the first, and notes on it if the line shows the same.
func keepFirst(first *Failure, line labelledLine, code, advice string) *Failure {
	if first == nil {
		return newFailure(line, code, advice)
	}
	settled := first.Repeated && first.WorldRank == nil
	if settled || first.Code != code {
		return first
	}
	if next := newFailure(line, code, advice); first.SameAs(next) {
		first.seenAgain(next.WorldRank)
	}
	return first
}
