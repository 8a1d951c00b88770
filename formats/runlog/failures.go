package runlog

import (
	"bytes"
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
	First    [weights]*Failure `json:"first,omitzero"`
	Exits    Exits             `json:"exits,omitzero"`
	Watchdog Watchdog          `json:"watchdog,omitzero"`
	// Tracebacks counts the Python tracebacks whose last line has not come. Open has the latest of each source.
	Tracebacks int         `json:"tracebacks,omitempty"`
	Open       []Traceback `json:"open,omitempty"`
	// Finalizers counts those among them that come from multiprocessing's clean-up.
	Finalizers int `json:"finalizers,omitempty"`
	// ShuttingDown says that a rank has left of its own accord.
	ShuttingDown bool `json:"shutting_down,omitempty"`
	// Ascend is the process that torch_npu named last.
	Ascend *AscendProcess `json:"ascend,omitempty"`

	// PluginError is the first error of NCCL's network plugin.
	PluginError *Failure `json:"plugin_error,omitempty"`
	// Sockets says that a rank's NCCL chose TCP sockets, and FastNetwork that a rank's chose anything else.
	Sockets     bool `json:"sockets,omitempty"`
	FastNetwork bool `json:"fast_network,omitempty"`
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
	s.Watchdog = Watchdog{}
	s.Tracebacks = 0
	s.Open = nil
	s.Finalizers = 0
	s.ShuttingDown = false
}

var (
	// sourceCode is a line of a traceback that quotes a program, which may quote an error.
	sourceCode = regexp.MustCompile(`^\s+(?:raise|if|elif|except|assert|return|print|File)\b`)
	// harmless marks a line on which a program says that it can do without something.
	harmless = regexp.MustCompile(`(?i)warn|\binfo\b|\bdebug\b|\bignor|retrying|will retry|falling back|could not import|\[W[ \d]|(?:^| )W\d{4} |: W `)

	// wrapper is an exception that only passes on a failure from elsewhere.
	wrapper = lazy(`NCCL|nccl\w+Error|Dist\w+Error|ChildFailedError|SignalException|ProcessRaisedException|ProcessExitedException|` +
		`CalledProcessError|Rendezvous\w*Error|DataLoader worker|BrokenPipeError|EOFError|Caught \w+ in|` +
		`HCCL|Hccl[A-Z]|ACL \w+ synchronize failed|The Inner error is reported|Horovod detected|HorovodInternalError|mpirun failed|` +
		`Engine core initialization failed|EngineDeadError|ActorDiedError|RayActorError`)
	// environmental is an exception that a node, a file system or a network may be behind.
	environmental = lazy(`(?i)OSError|IOError|Connection|Timeout|timed out|HTTP|socket|CUDA error|AcceleratorError|CUBLAS|CUDNN|HIP error|NVML`)

	pluginError = regexp.MustCompile(`(?i)NET/(?:OFI|Plugin|UCX|FasTrak|GPUDirectTCPX).*(?:initiali[sz]ation failed|(?:failed|unable) to init|` +
		`(?:unable to|couldn't|could not) find (?:a |any )|no eligible providers|only EFA provider is supported)|Failed to initialize NET plugin`)
)

// Line takes the log's next line.
func (s *Failures) Line(whole textfile.Line) {
	telling := worthMatching().In(whole.Text)
	if !telling && !s.mayBeInTraceback(whole.Text) {
		return
	}
	prefix, text := textfile.CutPrefix(whole.Text)
	line := labelledLine{number: whole.Number, prefix: prefix, text: text}
	switch s.followTraceback(&line) {
	case raised:
		s.Exits.line(line)
		s.Watchdog.line(line)
		s.addException(line)
	case unrelated:
		if telling && !sourceCode.Match(text) && !s.networkLine(line) {
			s.otherLine(line)
		}
	case outlived:
		// Some platforms put a level such as INFO before all that a program prints, so a plain fault still counts.
		if found := signatureOf(line.message(), true); found != nil && found.weight == root && !found.soft {
			s.add(found, line)
		}
	case quoted:
	}
}

func (s *Failures) otherLine(line labelledLine) {
	s.Exits.line(line)
	s.Watchdog.line(line)
	s.ascendLine(line)
	s.chainLine(line)
	if showsShutdown().In(line.text) {
		s.ShuttingDown = true
	}
	if found := signatureOf(line.text, false); found != nil {
		s.add(found, line)
	}
}

// What an exception counts as when it has no signature.
var (
	passedOn     = &signature{code: spec.CauseExit, weight: vague, advice: elsewhereAdvice}
	ownError     = &signature{code: spec.CauseExit, weight: crash, origin: spec.OriginProgram, advice: exceptionAdvice}
	outsideError = &signature{code: spec.CauseExit, weight: crash, advice: exceptionAdvice}
)

const exceptionAdvice = "The program raised this exception. The traceback above it says where."

func (s *Failures) addException(line labelledLine) {
	switch found := signatureOf(line.message(), true); {
	case found != nil:
		s.add(found, line)
	case wrapper().Match(line.message()):
		s.add(passedOn, line)
	case environmental().Match(line.message()):
		s.add(outsideError, line)
	default:
		s.add(ownError, line)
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
	s.PluginError = keepFirst(s.PluginError, newFailure(line, spec.CauseSocketFallback, socketFallbackAdvice))
	return true
}

func (s *Failures) add(found *signature, line labelledLine) {
	failure := newFailure(line, found.code, found.advice)
	failure.PointsAt = found.origin
	failure.Stop = found.stop
	failure.AtExit = found.atExit
	s.Ascend.name(failure)
	if found.stop {
		s.Exits.CleaningUp = true
	}
	switch found.code {
	case spec.CauseKilled:
		if found.stop && s.Exits.any() { // A rank has failed, and an outer launcher ends the rest.
			return
		}
	case spec.CausePeerUnreachable, spec.CauseCollectiveTimeout:
		s.Exits.noteFollower(failure.WorldRank)
	}
	s.First[found.weight] = keepFirst(s.First[found.weight], failure)
}

// keepFirst gives next if there is no failure yet. Otherwise it gives the first, and notes on it if next is the same.
func keepFirst(first, next *Failure) *Failure {
	if first == nil {
		return next
	}
	if first.SameAs(next) {
		first.merge(next)
	}
	return first
}
