package supervisor

import (
	"bytes"
	"os"
	"time"

	"ringside/formats/textfile"
	"ringside/wire"
	"ringside/worker/spool"
)

// metricsEvery is how often the file is looked at. inotify allows each user too few watchers for a node's ranks.
const metricsEvery = 20 * time.Millisecond

// metricsTail spools the whole lines that a command appends to its RINGSIDE_METRICS file.
type metricsTail struct {
	path    string
	process int
	journal *journal
	masker  masker
	spool   *spool.Writer

	seen   os.FileInfo
	offset int64
	line   []byte // the unfinished line, cut one byte past the longest that is parsed

	stop, done chan struct{}
}

func startMetricsTail(path, dir string, process int, m masker, j *journal) *metricsTail {
	t := &metricsTail{path: path, process: process, journal: j, masker: m, stop: make(chan struct{}), done: make(chan struct{}),
		spool: spool.NewWriter(spool.Dir(dir, process, wire.StreamMetrics), logLimits)}
	go func() {
		defer close(t.done)
		ticks := time.Tick(metricsEvery)
		for {
			select {
			case <-ticks:
				t.read()
			case <-t.stop:
				return
			}
		}
	}()
	return t
}

func (t *metricsTail) read() {
	info, err := os.Lstat(t.path)
	if err != nil || !info.Mode().IsRegular() {
		return
	}
	if t.seen != nil && (!os.SameFile(info, t.seen) || info.Size() < t.offset) { // it was written afresh
		t.offset = 0
		t.line = nil
	}
	t.seen = info
	if info.Size() == t.offset {
		return
	}
	file, err := os.Open(t.path)
	if err != nil {
		return
	}
	defer file.Close()
	buffer := make([]byte, min(info.Size()-t.offset, pumpBytes))
	for t.offset < info.Size() {
		n, _ := file.ReadAt(buffer, t.offset)
		if n == 0 {
			return
		}
		t.offset += int64(n)
		t.write(buffer[:n])
	}
}

func (t *metricsTail) write(data []byte) {
	var whole []byte
	for part := range bytes.Lines(data) {
		text, ends := bytes.CutSuffix(part, []byte{'\n'})
		room := textfile.MaxLineBytes + 1 - len(t.line)
		t.line = append(t.line, text[:min(len(text), room)]...)
		if ends {
			whole = append(whole, t.line...)
			whole = append(whole, '\n')
			t.line = t.line[:0]
		}
	}
	if len(whole) > 0 {
		_ = t.spool.Append(t.masker.mask(whole, true)) // a full disk leaves a gap, as in the log
		t.journal.wrote(t.process)
	}
}

func (t *metricsTail) close() {
	close(t.stop)
	<-t.done
	t.read()
	if len(t.line) > 0 {
		t.write([]byte{'\n'})
	}
	t.spool.Close()
}
