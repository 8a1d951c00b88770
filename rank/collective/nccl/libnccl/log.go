//go:build linux && cgo

package libnccl

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"

	"ringside/rank/collective/nccl/ncclenv"
)

// level is how much of NCCL's log the user asked for with NCCL_DEBUG.
type level int

const (
	levelNone level = iota
	levelVersion
	levelWarn
	levelInfo
)

var levels = map[string]level{"VERSION": levelVersion, "WARN": levelWarn, "INFO": levelInfo, "ABORT": levelInfo, "TRACE": levelInfo}

const (
	keptWarnings = 16
	// syncLine is written after NCCL's lines, to find out when they have all been read.
	syncLine = "\x00sync\n"
)

var (
	networkLine    = regexp.MustCompile(`NCCL INFO Using network (.+)`)
	connectionLine = regexp.MustCompile(`NCCL INFO .* via (?:COLL)?NET/`)
)

// Log reads NCCL's INFO log, the only place where NCCL says which network it
// chose. NCCL writes to a pipe, and what the user asked for is passed on.
type Log struct {
	asked  level
	out    io.Writer
	pipe   *os.File // the write end; nil if the log goes to the user's own file
	synced chan struct{}

	mu        sync.Mutex
	network   string
	gpuDirect *bool
	warnings  []string // the latest lines
}

// captureLog must come before NCCL's first call. The reader lives as long as
// NCCL may write, which is as long as the process.
func captureLog(out io.Writer) (*Log, error) {
	l := &Log{asked: levels[strings.ToUpper(ncclenv.Get("NCCL_DEBUG"))], out: out, synced: make(chan struct{})}
	if l.asked >= levelWarn && ncclenv.Get("NCCL_DEBUG_FILE") != "" {
		return l, nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	l.pipe = w
	go l.read(r)
	err = os.Setenv("NCCL_DEBUG_FILE", fmt.Sprintf("/proc/self/fd/%d", w.Fd()))
	if l.asked < levelInfo {
		err = errors.Join(err, os.Setenv("NCCL_DEBUG", "INFO"), os.Setenv("NCCL_DEBUG_SUBSYS", "INIT"))
	}
	return l, err
}

func (l *Log) read(r io.Reader) {
	lines := bufio.NewReader(r)
	for shown := false; ; {
		line, err := lines.ReadString('\n')
		line, isSync := strings.CutSuffix(line, syncLine)
		if line != "" {
			shown = l.take(line, shown)
		}
		if isSync {
			l.synced <- struct{}{}
		}
		if err != nil {
			return
		}
	}
}

// take parses one line, and forwards it if the user asked for its level. It reports whether it forwarded it.
func (l *Log) take(line string, previousShown bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if m := networkLine.FindStringSubmatch(line); m != nil {
		l.network = m[1]
	}
	if connectionLine.MatchString(line) {
		l.gpuDirect = new(strings.Contains(line, "/GDRDMA") || (l.gpuDirect != nil && *l.gpuDirect))
	}
	_, info, isInfo := strings.Cut(line, " NCCL INFO ")
	isWarning := strings.Contains(line, " NCCL WARN ")
	if isWarning {
		l.warnings = append(l.warnings[max(0, len(l.warnings)+1-keptWarnings):], line)
	}

	show := previousShown && line != "\n" // the rest of a message of several lines
	switch {
	case l.asked == levelInfo:
		show = true
	case isWarning:
		show = l.asked == levelWarn
	case isInfo:
		// At lower levels, NCCL prints its version without a prefix.
		show = l.asked >= levelVersion && strings.HasPrefix(info, "NCCL version ")
		line = info
	}
	if show {
		_, _ = io.WriteString(l.out, line) // NCCL ignores a log that cannot be written, too
	}
	return show
}

// Flush returns once everything that NCCL has written so far has been parsed.
func (l *Log) Flush() {
	if l.pipe == nil {
		return
	}
	if _, err := l.pipe.WriteString(syncLine); err == nil {
		<-l.synced
	}
}

// Network is the network that NCCL chose, or empty, and whether this rank's
// connections over it use GPUDirect RDMA, or nil if it has made none.
func (l *Log) Network() (name string, gpuDirect *bool) {
	l.Flush()
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.network, l.gpuDirect
}

// failed returns and clears the latest warnings. It prints those that were held back, since they now matter.
func (l *Log) failed() (messages []string) {
	l.Flush()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, line := range l.warnings {
		if l.asked < levelWarn {
			_, _ = io.WriteString(l.out, line)
		}
		_, message, _ := strings.Cut(line, " NCCL WARN ")
		messages = append(messages, strings.TrimSpace(message))
	}
	l.warnings = nil
	return messages
}
