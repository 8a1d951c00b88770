package supervisor

import (
	"bytes"
	"os"
	"sync"
	"time"

	"ringside/wire"
	"ringside/worker/mask"
	"ringside/worker/spool"
)

// tailKind is how one sort of file is followed.
type tailKind struct {
	stream wire.Stream
	// every is how often the file is looked at. inotify allows each user too few watchers for a node's ranks.
	every time.Duration
	// A line is cut at this length.
	lineBytes int
	// discards says that only we read the file, so its disk space is given back as it is read.
	discards bool
}

var (
	// A record is cut one byte past the longest that is parsed.
	metricsTail = tailKind{stream: wire.StreamMetrics, every: 20 * time.Millisecond, lineBytes: wire.MaxRecordBytes + 1}
	loggedTail  = tailKind{stream: wire.StreamLogged, every: 250 * time.Millisecond, lineBytes: wire.MaxRecordBytes + 1, discards: true}
	probeTail   = tailKind{stream: wire.StreamProbe, every: 250 * time.Millisecond, lineBytes: wire.MaxEventBytes - 1, discards: true}
)

// discardBytes is how much of a file is given back at a time.
const discardBytes = 1 << 20

// tail spools the whole lines that a command appends to a file.
type tail struct {
	tailKind
	path  string
	wrote func()

	mu     sync.Mutex
	masker mask.Masker
	spool  *spool.Writer

	seen   os.FileInfo
	offset int64
	line   []byte // the unfinished line

	stop, done chan struct{}
	stopping   sync.Once
}

// startTail calls wrote whenever it has added to the spool of the allocation in dir.
// With an empty path it follows no file, and spools only what it is given.
func startTail(kind tailKind, path, dir string, process int, m mask.Masker, wrote func()) *tail {
	t := &tail{tailKind: kind, path: path, masker: m, wrote: wrote, stop: make(chan struct{}), done: make(chan struct{}),
		spool: spool.NewWriter(spool.Dir(dir, process, kind.stream), logLimits)}
	if path == "" {
		close(t.done)
		return t
	}
	go func() {
		defer close(t.done)
		ticks := time.Tick(t.every)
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

func (t *tail) read() {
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
	start := t.offset
	buffer := make([]byte, min(info.Size()-t.offset, pumpBytes))
	for t.offset < info.Size() {
		n, _ := file.ReadAt(buffer, t.offset)
		if n == 0 {
			return
		}
		t.offset += int64(n)
		t.write(buffer[:n])
	}
	if t.discards && t.offset/discardBytes > start/discardBytes {
		discardStart(t.path, t.offset)
	}
}

func (t *tail) write(data []byte) {
	var whole []byte
	for part := range bytes.Lines(data) {
		text, ends := bytes.CutSuffix(part, []byte{'\n'})
		room := t.lineBytes - len(t.line)
		t.line = append(t.line, text[:min(len(text), room)]...)
		if ends {
			whole = append(whole, t.line...)
			whole = append(whole, '\n')
			t.line = t.line[:0]
		}
	}
	t.add(whole)
}

// add spools whole lines. Any goroutine may call it, until the tail is closed for the last time.
func (t *tail) add(lines []byte) {
	if len(lines) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = t.spool.Append(t.masker.Mask(lines, true)) // a full disk leaves a gap, as in the log
	t.wrote()
}

// close may be repeated.
func (t *tail) close() {
	t.stopping.Do(func() { close(t.stop) })
	<-t.done
	t.read()
	if len(t.line) > 0 {
		t.write([]byte{'\n'})
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.spool.Close()
}
