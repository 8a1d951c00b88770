package ingest

import (
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"ringside/formats/trainlog"
	"ringside/spec"
	"ringside/verdict"
)

// watches keeps the compiled patterns of the attempts that wrote last.
type watches struct{ byAttempt *lru.Cache[string, *watch] }

func newWatches() *watches {
	cache, _ := lru.New[string, *watch](256) // fails only for a size below 1
	return &watches{cache}
}

func (ws *watches) of(attemptID string, s *spec.Spec) *watch {
	if w, known := ws.byAttempt.Get(attemptID); known {
		return w
	}
	w := &watch{whole: verdict.NewWatch(s), plain: verdict.NewWatch(&spec.Spec{Kind: s.Kind})}
	if w.whole.HasPatterns() {
		ws.byAttempt.Add(attemptID, w)
	}
	return w
}

// A pattern within the limit on size can still be slow on some text, and a node's other runs' output waits
// behind it. So an attempt's patterns may fall behind timePerByte by mostBehind, and no more.
const (
	timePerByte = 20 * time.Microsecond
	mostBehind  = 2 * time.Second
	// stepBytes is read between two looks at the clock. mostPerStep bounds what a step can cost, since the server may have been paused.
	stepBytes   = 4 << 10
	mostPerStep = mostBehind / 4
)

var slowPatterns = spec.Cause{Code: spec.CauseBadInput, Evidence: "the patterns of expect and metrics_pattern match its output at under 50 kB/s",
	Advice: "Simplify them, and use * or + in place of large counts such as {1000}. The log is kept whole."}

// watch is what one attempt's output is read for. Its nodes share it.
type watch struct {
	whole, plain *verdict.Watch // with the user's patterns, and without

	mu     sync.Mutex
	behind time.Duration
}

func (w *watch) gaveUp() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.behind > mostBehind
}

func (w *watch) read(reading *verdict.Reading, data []byte, emit trainlog.Emit) {
	if !w.whole.HasPatterns() {
		reading.Write(data, w.plain, emit)
		return
	}
	for step := range slices.Chunk(data, stepBytes) {
		if w.gaveUp() {
			reading.Write(step, w.plain, emit)
			continue
		}
		began := time.Now()
		reading.Write(step, w.whole, emit)
		w.charge(time.Since(began), len(step))
	}
}

func (w *watch) charge(took time.Duration, bytes int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.behind <= mostBehind {
		w.behind = max(w.behind+min(took, mostPerStep)-time.Duration(bytes)*timePerByte, 0)
	}
}
