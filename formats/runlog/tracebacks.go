package runlog

import (
	"bytes"
	"slices"
)

// Traceback is a Python traceback whose last line has not come.
type Traceback struct {
	// Source is the label of its lines. Margin is the length of what a logger has put between that label and each line.
	Source string `json:"source,omitempty"`
	Margin int    `json:"margin,omitempty"`
	// Line is its latest line, and Interrupted says that another's line has come since.
	Line        int  `json:"line"`
	Interrupted bool `json:"interrupted,omitempty"`
	// Harmless says that the program goes on after it.
	Harmless bool `json:"harmless,omitempty"`
	// WorldRank is set if torchrun's report quotes it for that rank.
	WorldRank *int `json:"world_rank,omitempty"`
}

const (
	maxOpenTracebacks = 64
	// tracebackPatience is how many lines may come between two of one traceback.
	tracebackPatience = 500
)

// tracebackKeywords are on the lines that open a traceback, or show that it is harmless.
var tracebackKeywords = []string{"traceback (most", "exception ignored", "--- logging error", "error in atexit", finalizerFrame}

const (
	// finalizerFrame is in the traceback that multiprocessing prints when it cannot clean up after a data loader, as on NFS.
	finalizerFrame = ", in _run_finalizers"
	// chainKeyword is on the line between two exceptions of a chain.
	chainKeyword = "above exception"
)

var (
	// exceptionLine can only be an exception. className may be one of any class, and qualifiedName is hardly anything else.
	exceptionLine = lazy(`^ ?(?:[a-z_][\w.]*\.)?(?:[A-Z]\w*)?(?:Error|Exception)(?::|$)`)
	className     = lazy(`^(?:(?:[A-Za-z_<][\w>]*\.)+[A-Za-z_]\w*|_*[A-Z]\w*[a-z]\w*)(?:: |:?$)`)
	qualifiedName = lazy(`^(?:[\w.<>]+\._*[A-Z]|_*[A-Z]\w*[a-z][A-Z]|\w*(?:Error|Exception)\b)`)
	// gauge is a line such as "Loss: 2.1", which another rank may print in the middle of a traceback.
	gauge = lazy(`^\w+: +[-+\[\d]`)
	// fileError is what a finalizer raises.
	fileError = lazy(`^ ?(?:OSError|FileNotFoundError|PermissionError): `)
	// controlFlow is an exception that programs catch as a matter of course.
	controlFlow = lazy(`^(?:StopIteration|StopAsyncIteration|_?queue\.Empty)\b`)
)

// role is what a line is to a traceback.
type role int

const (
	unrelated role = iota
	quoted         // a header, a frame or source code
	raised         // the exception
	outlived       // an exception that the program only warned of
)

// mayBeInTraceback is a quick test for the lines that [Failures.followTraceback] needs, beside those that open one.
func (s *Failures) mayBeInTraceback(text []byte) bool {
	if len(s.Open) > 0 {
		return true
	}
	return s.Tracebacks > 0 && (bytes.Contains(text, []byte("Error")) || bytes.Contains(text, []byte("Exception")))
}

// followTraceback tells what a line is to the open tracebacks. For an exception, it takes any logger's margin off the line.
func (s *Failures) followTraceback(line *labelledLine) role {
	s.Open = slices.DeleteFunc(s.Open, func(t Traceback) bool { return line.number > t.Line+tracebackPatience })
	i := slices.IndexFunc(s.Open, func(t Traceback) bool { return t.Source == line.prefix.Source })
	if s.openTraceback(line, i) {
		return quoted
	}
	if s.Tracebacks > s.Finalizers && bytes.HasSuffix(line.text, []byte(finalizerFrame)) {
		s.Finalizers++
	}
	found := unrelated
	if i >= 0 {
		found = s.Open[i].next(line)
	}
	// Ranks without labels print their tracebacks into one another, so those are also counted.
	if found == unrelated && s.Tracebacks > 0 && exceptionLine().Match(line.text) {
		found = raised
	}
	if found != raised && found != outlived {
		return found
	}
	switch {
	case s.Finalizers > 0 && fileError().Match(line.message()):
		s.Finalizers--
		found = outlived
	case bytes.Contains(line.text, []byte("_ARRAY_API not found")): // If NumPy's complaint matters, an ImportError follows.
		found = outlived
	}
	s.Tracebacks = max(s.Tracebacks-1, 0)
	s.Finalizers = min(s.Finalizers, s.Tracebacks)
	if i >= 0 {
		s.Open = slices.Delete(s.Open, i, i+1)
	}
	return found
}

// chainLine takes back an exception such as StopIteration, if the line says that the rank caught it and then raised another.
func (s *Failures) chainLine(line labelledLine) {
	caught := s.First[crash]
	if caught == nil || !bytes.Contains(line.text, []byte(chainKeyword)) {
		return
	}
	if controlFlow().MatchString(caught.Evidence) && !differ(caught.Rank, line.prefix.Rank) {
		s.First[crash] = nil
	}
}

// openTraceback reports whether the line starts a traceback. i is the index of its source's open one, or negative.
func (s *Failures) openTraceback(line *labelledLine, i int) bool {
	opened := Traceback{Source: line.prefix.Source, Line: line.number}
	before, _, isHeader := bytes.Cut(line.text, []byte("Traceback (most recent call last)"))
	switch {
	case isHeader:
		s.Tracebacks++
		opened.Margin = len(before) - len(bytes.TrimLeft(before, " "))
		opened.Harmless = i >= 0 && s.Open[i].Harmless && !s.Open[i].Interrupted
		if bytes.HasSuffix(before, []byte("traceback : ")) {
			opened.WorldRank = s.Exits.Listed
		}
	case announcesHarmless(bytes.TrimLeft(line.text, " ")):
		opened.Harmless = true
	default:
		return false
	}
	switch {
	case i >= 0:
		s.Open[i] = opened
	case len(s.Open) < maxOpenTracebacks:
		s.Open = append(s.Open, opened)
	}
	return true
}

// announcesHarmless reports whether Python says that it goes on after the next traceback.
func announcesHarmless(text []byte) bool {
	for _, start := range []string{"Exception ignored ", "--- Logging error ---", "Error in atexit._run_exitfuncs"} {
		if bytes.HasPrefix(text, []byte(start)) {
			return true
		}
	}
	return false
}

// next takes a line from the traceback's source.
func (t *Traceback) next(line *labelledLine) role {
	if margin, _, isFrame := bytes.Cut(line.text, []byte(`  File "`)); isFrame {
		t.Margin = len(margin)
		t.Line = line.number
		t.Interrupted = false
		t.Harmless = t.Harmless || harmless.Match(margin)
		return quoted
	}
	rest := line.text[min(t.Margin, len(line.text)):]
	if !t.Interrupted && bytes.HasPrefix(rest, []byte("  ")) {
		t.Line = line.number
		return quoted
	}
	if !t.endsWith(rest) {
		t.Interrupted = true
		return unrelated
	}
	line.margin = t.Margin
	line.quotedFor = t.WorldRank
	if t.Harmless {
		return outlived
	}
	return raised
}

// endsWith reports whether a line, without its margin, is the traceback's exception.
func (t *Traceback) endsWith(text []byte) bool {
	if !className().Match(text) {
		return false
	}
	if !t.Interrupted {
		return qualifiedName().Match(text) || !gauge().Match(text)
	}
	return exceptionLine().Match(text) || qualifiedName().Match(text) && !gauge().Match(text)
}
