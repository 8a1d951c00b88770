package batcher

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"ringside/formats/runlog"
	"ringside/internal/cputime"
	"ringside/spec"
)

const (
	mostWatches = 4096
	// mostCompiled bounds the size of all the patterns that are kept. An instruction holds at most 400 bytes, so it is 80 MB.
	mostCompiled = 10 * spec.MaxPatternSize
)

// Watches keeps the state of the attempts with patterns that wrote last.
// The compiled patterns are kept apart, so an attempt that loses them does not lose what it has been charged.
type Watches struct {
	byAttempt *lru.Cache[string, *watch]
	compiled  *lru.Cache[*watch, *runlog.Watch]
	size      atomic.Int64 // of all in compiled
}

// NewWatches returns an empty cache, for all the batchers of one process.
func NewWatches() *Watches {
	ws := &Watches{}
	// These fail only for a size below 1.
	ws.byAttempt, _ = lru.New[string, *watch](mostWatches)
	ws.compiled, _ = lru.NewWithEvict(mostWatches, func(_ *watch, patterns *runlog.Watch) { ws.size.Add(-int64(patterns.Size())) })
	return ws
}

// of returns an attempt's state. It compiles nothing yet.
func (ws *Watches) of(attemptID string, s *spec.Spec) *watch {
	if w, known := ws.byAttempt.Get(attemptID); known {
		return w
	}
	w := &watch{plain: runlog.NewPlainWatch(s)}
	if !s.HasPatterns() {
		return w
	}
	if earlier, known, _ := ws.byAttempt.PeekOrAdd(attemptID, w); known {
		return earlier
	}
	return w
}

// read takes the next bytes of a rank's log. s is the spec of w's attempt.
func (ws *Watches) read(w *watch, s *spec.Spec, reading *runlog.Reading, data []byte, emit runlog.Emit) {
	if !s.HasPatterns() || w.gaveUp() {
		reading.Write(data, w.plain, emit)
		return
	}
	patterns := ws.compile(w, s)
	for step := range slices.Chunk(data, stepBytes) {
		if w.gaveUp() {
			reading.Write(step, w.plain, emit)
			continue
		}
		took := cputime.Of(func() { reading.Write(step, patterns, emit) })
		w.charge(took, len(step))
	}
}

// compile does its work once for an attempt, unless other attempts' patterns crowd these out.
func (ws *Watches) compile(w *watch, s *spec.Spec) *runlog.Watch {
	w.compiling.Lock()
	defer w.compiling.Unlock()
	patterns, kept := ws.compiled.Get(w)
	if kept {
		return patterns
	}
	took := cputime.Of(func() { patterns = runlog.NewWatch(s) })
	w.charge(took, 0)
	ws.compiled.Add(w, patterns)
	ws.size.Add(int64(patterns.Size()))
	for ws.size.Load() > mostCompiled {
		ws.compiled.RemoveOldest()
	}
	return patterns
}

// A pattern within the limit on size can still be slow on some text. So an attempt's patterns may
// use timePerByte on average, and get at most mostBehind over that budget.
// Only processor time counts, since the process may be paused or its machine busy.
const (
	timePerByte = 20 * time.Microsecond
	mostBehind  = 2 * time.Second
	// stepBytes is read between two looks at the clock.
	stepBytes = 4 << 10
)

var slowPatterns = spec.Cause{Code: spec.CauseBadInput, Evidence: "the patterns of expect and metrics_pattern match its output at under 50 kB/s",
	Advice: "Simplify them, and use * or + in place of large counts such as {1000}. The log is kept whole."}

// watch is the state of reading one attempt's output.
type watch struct {
	plain     *runlog.Watch // without the user's patterns
	compiling sync.Mutex

	mu     sync.Mutex
	behind time.Duration
}

func (w *watch) gaveUp() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.behind > mostBehind
}

func (w *watch) charge(took time.Duration, bytes int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.behind <= mostBehind {
		w.behind = max(w.behind+took-time.Duration(bytes)*timePerByte, 0)
	}
}
