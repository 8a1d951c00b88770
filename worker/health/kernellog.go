package health

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ringside/formats/kernellog"
	"ringside/spec"
	"ringside/verdict"
)

const (
	kernelLogEvery = 250 * time.Millisecond
	// stormPause follows a poll that found events, so that a storm of them does not flood the server.
	stormPause = time.Second
	// An event is listed for xidLife after its latest repeat.
	xidLife  = time.Hour
	mostXids = 64
	// maxLineBytes is also the most that /dev/kmsg gives in one read.
	maxLineBytes = 8 << 10
	// How much is read in one poll, and how much of the log's past at a start.
	pollReads    = 4096
	catchUpReads = 1 << 18
	catchUpBytes = 64 << 20
)

// kernelLog follows /dev/kmsg, or a file that is appended to and now and then rotated.
type kernelLog struct {
	bookmark
	bookmarkFile string
	devices      []spec.Device
	hostGPUs     []string
	wanted       bool // whether it is a finding that it cannot be read
	fd           int  // -1 while it cannot be
	err          error
	news         bool   // whether the latest poll had any
	buffer       []byte // starts with an unfinished line
}

// bookmark is what a worker leaves for the next, which reads on from there.
type bookmark struct {
	Path string `json:"path"`
	// Last is the latest line with an Xid. Its timestamp tells it from its repeats.
	Last   []byte         `json:"last"`
	Events []spec.Finding `json:"events"`
	// Switches says that SXids were read too. An older worker skipped them.
	Switches bool `json:"switches,omitempty"`
	// Contained has the addresses of the GPUs whose latest memory error was contained.
	Contained map[string]bool `json:"contained,omitempty"`
}

// followKernelLog returns once it has reported what the log holds already.
func (m *Monitor) followKernelLog(ctx context.Context, tasks *sync.WaitGroup) {
	log := m.openKernelLog(cmp.Or(m.KernelLog, filepath.Join(m.Root, "dev/kmsg")))
	poll := func() (pause time.Duration) {
		findings := log.poll(time.Now())
		m.mu.Lock()
		m.contained = maps.Clone(log.Contained)
		m.mu.Unlock()
		m.Found("kernel log", findings)
		if log.news {
			return stormPause
		}
		return kernelLogEvery
	}
	pause := poll()
	tasks.Go(func() {
		defer log.close()
		for {
			select {
			case <-time.After(pause):
				pause = poll()
			case <-ctx.Done():
				return
			}
		}
	})
}

func (m *Monitor) openKernelLog(path string) *kernelLog {
	l := &kernelLog{bookmarkFile: filepath.Join(m.DataDir, "kernel-log.json"), devices: m.Devices, hostGPUs: m.HostGPUs,
		wanted: len(m.Devices) > 0 || m.KernelLog != "", fd: -1, buffer: make([]byte, 0, 2*maxLineBytes)}
	saved, _ := os.ReadFile(l.bookmarkFile) // there is none at the first start
	resumes := json.Unmarshal(saved, &l.bookmark) == nil && l.Path == path
	if !resumes {
		l.bookmark = bookmark{Path: path}
	}
	l.open(io.SeekStart)
	if l.err == nil {
		l.catchUp(resumes)
	}
	return l
}

// catchUp reads what the log holds already. What follows the bookmark is news; with no bookmark, nothing is.
func (l *kernelLog) catchUp(resumes bool) {
	_, _ = unix.Seek(l.fd, -catchUpBytes, io.SeekEnd) // refused by a shorter file, and by /dev/kmsg
	var unseen [][]byte
	l.read(catchUpReads, func(line []byte) {
		unseen = append(unseen, line)
		if bytes.Equal(line, l.Last) {
			unseen = nil
		}
	})
	for _, line := range unseen {
		l.Last = line
		event, _ := kernellog.Parse(line)
		l.noteContainment(event)
		if resumes && (l.Switches || !event.Switch) {
			l.add(event, time.Now())
		}
	}
	l.Switches = true
	l.save()
}

func (l *kernelLog) save() { saveJSON(l.bookmarkFile, l.bookmark) }

func (l *kernelLog) open(whence int) {
	l.close()
	l.fd, l.err = unix.Open(l.Path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if l.err != nil {
		return
	}
	_, _ = unix.Seek(l.fd, 0, whence) // this fails on a pipe, which has nothing to skip
}

func (l *kernelLog) close() {
	if l.fd >= 0 {
		_ = unix.Close(l.fd)
	}
	l.fd = -1
	l.buffer = l.buffer[:0]
}

// poll reads what is new, and returns the recent events.
func (l *kernelLog) poll(now time.Time) []spec.Finding {
	l.news = false
	take := func(line []byte) {
		l.Last = line
		l.news = true
		event, _ := kernellog.Parse(line)
		l.noteContainment(event)
		l.add(event, now)
	}
	l.read(pollReads, take)
	switch {
	case errors.Is(l.err, unix.ENOENT), l.err == nil && l.replaced():
		l.open(io.SeekStart) // all of it is new
		l.read(pollReads, take)
	case l.err != nil:
		l.open(io.SeekEnd)
	}
	if l.news {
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
	if l.err != nil {
		return
	}
	for range reads {
		n, err := unix.Read(l.fd, l.buffer[len(l.buffer):cap(l.buffer)])
		switch {
		case errors.Is(err, unix.EPIPE), errors.Is(err, unix.EINTR): // EPIPE means that the kernel overwrote some records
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
			if _, is := kernellog.Parse(line); is {
				take(bytes.Clone(line))
			}
		}
		l.buffer = append(l.buffer[:0], data[max(end, len(data)-maxLineBytes):]...)
	}
}

func (l *kernelLog) noteContainment(event kernellog.Event) {
	code := verdict.XidFinding(event, "").Code
	if verdict.CauseOfFinding(code) != spec.CauseGPUECC {
		return
	}
	if l.Contained == nil {
		l.Contained = map[string]bool{}
	}
	l.Contained[busAddress(event.Address)] = event.Number == verdict.XidContained
}

// add lists an event and drops its earlier repeats, which could otherwise crowd out a rarer one.
func (l *kernelLog) add(event kernellog.Event, now time.Time) {
	finding, ours := l.locate(event)
	if !ours {
		return
	}
	finding.At = new(now.UTC())
	l.Events = slices.DeleteFunc(l.Events, finding.Repeats)
	l.Events = append(l.Events[max(len(l.Events)+1-mostXids, 0):], finding)
}

// locate turns an event into a finding, and reports false if it concerns only another worker's GPU.
func (l *kernelLog) locate(event kernellog.Event) (_ spec.Finding, ours bool) {
	if event.Switch {
		return verdict.XidFinding(event, "the NVSwitch at "+event.Address), true
	}
	there := func(id string) bool { return id != "" && busAddress(id) == busAddress(event.Address) }
	slot := slices.IndexFunc(l.devices, func(d spec.Device) bool { return there(d.BusID) })
	where := "the GPU at " + event.Address
	if slot >= 0 {
		where = fmt.Sprint("GPU ", l.devices[slot].Index)
	}
	finding := verdict.XidFinding(event, where)
	switch {
	case event.Recovery == verdict.RecoveryReboot: // which concerns the whole node
	case slot >= 0:
		finding.Slot = &slot
		finding.BusID = l.devices[slot].BusID
	case slices.ContainsFunc(l.hostGPUs, there):
		return finding, false
	case len(l.devices) > 0 && l.devices[0].BusID != "":
		finding.BusID = event.Address
	}
	return finding, true
}

// busAddress is the same for NVML's 00000000:9A:00.0 and the kernel's 0000:9a:00.
func busAddress(id string) string {
	id, _, _ = strings.Cut(strings.ToLower(id), ".")
	return cmp.Or(strings.TrimLeft(id, "0"), id)
}
