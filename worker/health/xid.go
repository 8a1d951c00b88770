package health

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"ringside/spec"
	"ringside/verdict"
)

const (
	kernelLogEvery = 250 * time.Millisecond
	// An Xid is listed for xidLife. Its repeats within xidQuiet are the same event, so a storm is not a flood.
	xidLife  = time.Hour
	xidQuiet = time.Minute
	mostXids = 64
	// maxLineBytes is also the most that /dev/kmsg gives in one read.
	maxLineBytes = 8 << 10
	// How much is read in one poll, and how much of the log's past at a start.
	pollReads    = 4096
	catchUpReads = 1 << 18
	catchUpBytes = 64 << 20
)

var xidLine = regexp.MustCompile(`NVRM: Xid \((?:PCI:)?([[:xdigit:]]+:[[:xdigit:]]+:[[:xdigit:]]+)[^)]*\): (\d{1,4})\b`)

// kernelLog follows /dev/kmsg, or a file that is appended to and now and then rotated.
type kernelLog struct {
	bookmark
	bookmarkFile string
	devices      []spec.Device
	wanted       bool // whether it is a finding that it cannot be read
	fd           int  // -1 while it cannot be
	err          error
	buffer       []byte // starts with an unfinished line
}

// bookmark is what a worker leaves for the next, which reads on from there.
type bookmark struct {
	Path string `json:"path"`
	// Last is the latest line with an Xid. Its timestamp tells it from its repeats.
	Last   []byte         `json:"last"`
	Events []spec.Finding `json:"events"`
}

func (m *Monitor) openKernelLog(path string) *kernelLog {
	l := &kernelLog{bookmarkFile: filepath.Join(m.DataDir, "kernel-log.json"), devices: m.Devices, wanted: len(m.Devices) > 0 || m.KernelLog != "",
		fd: -1, buffer: make([]byte, 0, 2*maxLineBytes)}
	saved, _ := os.ReadFile(l.bookmarkFile) // there is none at the first start
	resumes := json.Unmarshal(saved, &l.bookmark) == nil && l.Path == path
	if !resumes {
		l.bookmark = bookmark{Path: path}
	}
	if l.open(io.SeekStart); l.err == nil {
		l.catchUp(resumes)
	}
	return l
}

// catchUp reads what the log holds already. What follows the bookmark is news; with no bookmark, nothing is.
func (l *kernelLog) catchUp(resumes bool) {
	_, _ = unix.Seek(l.fd, -catchUpBytes, io.SeekEnd) // refused by a shorter file, and by /dev/kmsg
	var unseen [][]byte
	l.read(catchUpReads, func(line []byte) {
		if unseen = append(unseen, line); bytes.Equal(line, l.Last) {
			unseen = nil
		}
	})
	for _, line := range unseen {
		if l.Last = line; resumes {
			l.take(line, time.Now())
		}
	}
	l.save()
}

func (l *kernelLog) save() {
	saved, _ := json.Marshal(l.bookmark)           // our own types always encode
	_ = os.WriteFile(l.bookmarkFile, saved, 0o600) // a full disk is a finding of its own
}

func (l *kernelLog) open(whence int) {
	l.close()
	if l.fd, l.err = unix.Open(l.Path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); l.err == nil {
		_, _ = unix.Seek(l.fd, 0, whence) // a pipe has no past to skip
	}
}

func (l *kernelLog) close() {
	if l.fd >= 0 {
		_ = unix.Close(l.fd)
	}
	l.fd, l.buffer = -1, l.buffer[:0]
}

// poll reads what is new, and returns the recent events.
func (l *kernelLog) poll(now time.Time) []spec.Finding {
	news := false
	take := func(line []byte) {
		l.Last, news = line, true
		l.take(line, now)
	}
	l.read(pollReads, take)
	switch {
	case errors.Is(l.err, unix.ENOENT), l.err == nil && l.replaced():
		l.open(io.SeekStart) // all of it is new
		l.read(pollReads, take)
	case l.err != nil:
		l.open(io.SeekEnd)
	}
	if news {
		l.save()
	}
	l.Events = slices.DeleteFunc(l.Events, func(f spec.Finding) bool { return now.Sub(*f.At) > xidLife })
	if l.err != nil && l.wanted {
		return append(slices.Clone(l.Events), spec.Finding{Code: spec.FindingUnreadable, Detail: fmt.Sprintf("Xid events are unknown: %s: %v", l.Path, l.err),
			Advice: "Give the worker CAP_SYSLOG and /dev/kmsg, or name a copy of the kernel's log with --kernel-log."})
	}
	return slices.Clone(l.Events)
}

func (l *kernelLog) replaced() bool {
	var opened, named unix.Stat_t
	if unix.Fstat(l.fd, &opened) != nil || opened.Mode&unix.S_IFMT != unix.S_IFREG || unix.Stat(l.Path, &named) != nil {
		return false
	}
	offset, _ := unix.Seek(l.fd, 0, io.SeekCurrent)
	return named.Ino != opened.Ino || named.Size < offset
}

// read gives take a copy of each whole line that has an Xid.
func (l *kernelLog) read(reads int, take func(line []byte)) {
	for ; l.err == nil && reads > 0; reads-- {
		n, err := unix.Read(l.fd, l.buffer[len(l.buffer):cap(l.buffer)])
		switch {
		case errors.Is(err, unix.EPIPE), errors.Is(err, unix.EINTR): // the first says that the kernel overwrote some records
			continue
		case errors.Is(err, unix.EAGAIN), n == 0:
			return
		case err != nil:
			l.err = err
			return
		}
		data := l.buffer[:len(l.buffer)+n]
		end := bytes.LastIndexByte(data, '\n') + 1
		for line := range bytes.Lines(data[:end]) {
			if xidLine.Match(line) {
				take(bytes.Clone(line))
			}
		}
		l.buffer = append(l.buffer[:0], data[max(end, len(data)-maxLineBytes):]...)
	}
}

func (l *kernelLog) take(line []byte, now time.Time) {
	for _, match := range xidLine.FindAllSubmatch(line, -1) {
		number, _ := strconv.Atoi(string(match[2]))
		l.add(string(match[1]), number, now)
	}
}

// add leaves out a GPU that is not this worker's. On a node that lists none, an event concerns all slots.
func (l *kernelLog) add(address string, number int, now time.Time) {
	finding := verdict.XidFinding(number, "the GPU at "+address)
	if slot := slices.IndexFunc(l.devices, func(d spec.Device) bool { return busAddress(d.BusID) == busAddress(address) }); slot >= 0 {
		finding = verdict.XidFinding(number, fmt.Sprint("GPU ", l.devices[slot].Index))
		finding.Slot = &slot
	} else if len(l.devices) > 0 && l.devices[0].BusID != "" {
		return
	}
	if !slices.ContainsFunc(l.Events, func(f spec.Finding) bool { return f.Detail == finding.Detail && now.Sub(*f.At) < xidQuiet }) {
		finding.At = new(now.UTC())
		// It takes the place of its earlier repeats, which could otherwise crowd out a rarer event.
		l.Events = slices.DeleteFunc(l.Events, func(f spec.Finding) bool { return f.Detail == finding.Detail })
		l.Events = append(l.Events[max(len(l.Events)+1-mostXids, 0):], finding)
	}
}

// busAddress is the same for NVML's 00000000:9A:00.0 and the kernel's 0000:9a:00.
func busAddress(id string) string {
	id, _, _ = strings.Cut(strings.ToLower(id), ".")
	return cmp.Or(strings.TrimLeft(id, "0"), id)
}
