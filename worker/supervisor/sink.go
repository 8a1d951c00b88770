package supervisor

import (
	"bytes"
	"fmt"
	"sync"

	"ringside/formats/textfile"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/mask"
	"ringside/worker/spool"
)

// logSink spools a process's standard output and error.
type logSink struct {
	process int
	journal *journal

	mu      sync.Mutex
	spool   *spool.Writer
	masker  mask.Masker
	size    int64
	sharers int           // the open streams of a batch script or a task, which mask for themselves
	last    textfile.Tail // to explain an exit
}

var logLimits = spool.Limits{Segment: spool.SegmentBytes, Head: wire.LogHeadBytes, Tail: wire.LogTailBytes}

func newLogSink(dir string, process int, m mask.Masker, j *journal) *logSink {
	return &logSink{process: process, journal: j, masker: m, spool: spool.NewWriter(spool.Dir(dir, process, wire.StreamLog), logLimits)}
}

func (l *logSink) write(data []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.keep(l.masker.Mask(data, false))
}

func (l *logSink) writeMasked(data []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.keep(data)
}

func (l *logSink) share() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sharers++
}

// unshare closes the log with its last stream.
func (l *logSink) unshare() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sharers--
	if l.sharers == 0 {
		l.spool.Close()
	}
}

// settle keeps what was held back as the possible start of a secret, and returns the log's length.
func (l *logSink) settle() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.keep(l.masker.Mask(nil, true))
	return l.size
}

func (l *logSink) keep(data []byte) {
	if len(data) == 0 {
		return
	}
	l.size += int64(len(data))
	_ = l.spool.Append(data) // a full disk leaves a gap, which the server marks, and the run goes on
	_, _ = l.last.Write(data)
	l.journal.wrote(l.process)
}

func (l *logSink) close() {
	l.settle()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.spool.Close()
}

func (l *logSink) lastLines() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.last.Bytes())
}

// eventSink spools a rank's events, in whole lines of at most [wire.MaxEventBytes].
// They are the run's results, so none is dropped without failing the allocation.
type eventSink struct {
	process int
	journal *journal
	spool   *spool.Writer
	line    []byte // begun, and not yet ended
	failed  bool
}

func newEventSink(dir string, process int, j *journal) *eventSink {
	limits := spool.Limits{Segment: spool.SegmentBytes}
	return &eventSink{process: process, journal: j, spool: spool.NewWriter(spool.Dir(dir, process, wire.StreamEvents), limits)}
}

func (e *eventSink) write(data []byte) {
	if e.failed {
		return
	}
	// Data is shorter than the limit, so only a line that began earlier can pass it.
	first, _, _ := bytes.Cut(data, []byte{'\n'})
	if len(e.line)+len(first) >= wire.MaxEventBytes {
		e.fail(fmt.Errorf("one is longer than %s", spec.Size(wire.MaxEventBytes)),
			"Check that the rank program and the worker are of one version.")
		return
	}
	whole := bytes.LastIndexByte(data, '\n') + 1
	if whole > 0 {
		if err := e.spool.Append(append(e.line, data[:whole]...)); err != nil {
			e.fail(err, "Free some space in the worker's data folder.")
		}
		e.line = e.line[:0]
		e.journal.wrote(e.process)
	}
	e.line = append(e.line, data[whole:]...)
}

func (e *eventSink) close() { e.spool.Close() }

func (e *eventSink) fail(err error, advice string) {
	e.failed = true
	e.journal.add(Record{Cause: &spec.Cause{
		Code: spec.CauseExit, Evidence: fmt.Sprintf("the results of process %d cannot be kept: %v", e.process, err), Advice: advice,
	}})
}
