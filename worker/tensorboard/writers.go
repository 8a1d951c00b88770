package tensorboard

import (
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"ringside/formats/tfevents"
	"ringside/worker/proc"
)

const (
	// rememberFor is how long a process is known after its end. Searches are never that far apart.
	rememberFor = 5 * time.Minute
	// leastForeignPID leaves out the kernel's threads and the first daemons. A name with such a pid comes from a container.
	leastForeignPID = 300
)

// writer is who wrote a file.
type writer struct {
	// process is the supervisor's child from which it descends.
	process Process
	// worldRank is nil if it is not known.
	worldRank *int
}

// writers tells who wrote a file, from the host and the pid in its name, or else from who has it open.
// That keeps apart the nodes and the runs that share a folder.
type writers struct {
	plan    Plan
	started func() []Process
	host    string

	byPID map[int]*sighting
	// byInnerPID has our processes in containers, by the pids that they know themselves by.
	byInnerPID map[int]*sighting
	lastLook   time.Time
	// openFiles has the event files that were open at the last look, by path. It is nil until it is needed.
	openFiles map[string]*sighting
}

// sighting is a process of the machine.
type sighting struct {
	proc.Process
	lastSeen time.Time
	// top is the pid of the supervisor's child from which it descends, or 0 for a foreign process.
	top       int
	worldRank *int
}

func newWriters(plan Plan, started func() []Process) *writers {
	return &writers{plan: plan, started: started, byPID: map[int]*sighting{}, byInnerPID: map[int]*sighting{}}
}

// look notes the machine's processes. It reads only those that are new, or ours.
func (w *writers) look() {
	if w.host == "" {
		w.host, _ = os.Hostname() // Without it, no name is taken for this machine's.
	}
	pids, _ := proc.PIDs() // The next look tries again.
	now := time.Now()
	var fresh []*sighting
	for _, pid := range pids {
		if known := w.byPID[pid]; known != nil && known.lastSeen.Equal(w.lastLook) {
			known.lastSeen = now
		} else if p, err := proc.Find(pid); err == nil {
			w.byPID[pid] = &sighting{Process: p, lastSeen: now}
			fresh = append(fresh, w.byPID[pid])
		}
	}
	for _, s := range fresh {
		s.top = w.topOf(s)
		if s.top != 0 {
			w.byInnerPID[s.InnerPID()] = s
		}
	}
	for _, table := range []map[int]*sighting{w.byPID, w.byInnerPID} {
		for pid, s := range table {
			if now.Sub(s.lastSeen) > rememberFor {
				delete(table, pid)
			}
		}
	}
	for _, s := range w.byInnerPID {
		if w.plan.Launcher && s.worldRank == nil && s.lastSeen.Equal(now) {
			s.worldRank = s.LaunchedRank(w.plan.Ranks)
		}
	}
	w.lastLook = now
	w.openFiles = nil
}

func (w *writers) topOf(s *sighting) int {
	supervisor := os.Getpid()
	for range len(w.byPID) {
		if s.Parent == supervisor {
			return s.PID
		}
		parent := w.byPID[s.Parent]
		if parent == nil || parent.Start > s.Start { // A younger process has taken the parent's pid.
			return 0
		}
		s = parent
	}
	return 0
}

// of reports whether this node reads a file, and for whom.
func (w *writers) of(c candidate, info fs.FileInfo, private bool) (writer, bool) {
	named := tfevents.WriterOf(info.Name())
	pid, here := named.On(w.host)
	if process, is := w.child(pid); is {
		return w.describe(process, w.byPID[pid]), true
	}
	s := w.sightingOf(pid, info)
	if s != nil && s.top != 0 {
		if process, is := w.child(s.top); is {
			return w.describe(process, s), true
		}
	}
	unknown := writer{process: w.started()[0]}
	switch {
	case s != nil && s.top != 0: // It has outlived its parent.
		unknown.worldRank = s.worldRank
		return unknown, true
	case private:
		return unknown, true
	case s != nil:
		return writer{}, false
	case here:
		return unknown, !w.plan.BesideFirst
	case named.NamesMachine(): // That machine's node reads it, if it is one of the run's.
		return unknown, w.plan.First && c.top.RunsOwn && w.plan.OneMachine
	default:
		return unknown, w.plan.First && (c.top.RunsOwn || c.top.Named)
	}
}

func (w *writers) child(pid int) (Process, bool) {
	for _, process := range w.started() {
		if pid != 0 && process.PID == pid {
			return process, true
		}
	}
	return Process{}, false
}

func (w *writers) describe(process Process, s *sighting) writer {
	switch {
	case !w.plan.Launcher:
		return writer{process, &process.Number}
	case s != nil:
		return writer{process, s.worldRank}
	}
	return writer{process: process}
}

// sightingOf finds a file's writer, or returns nil. pid is the one in the file's name, or 0.
func (w *writers) sightingOf(pid int, info fs.FileInfo) *sighting {
	if pid == 0 {
		return w.holderOf(info)
	}
	if s := w.byPID[pid]; s != nil && s.top != 0 {
		return s
	}
	if s := w.byInnerPID[pid]; s != nil {
		return s
	}
	if pid < leastForeignPID {
		return nil
	}
	return w.byPID[pid]
}

// holderOf finds the oldest process that has a file open. The writers that put no pid in a name keep their files open.
func (w *writers) holderOf(info fs.FileInfo) *sighting {
	if w.openFiles == nil {
		w.listOpenFiles()
	}
	for path, s := range w.openFiles {
		if filepath.Base(path) != info.Name() {
			continue
		}
		if held, err := os.Stat(path); err == nil && os.SameFile(held, info) {
			return s
		}
	}
	return nil
}

func (w *writers) listOpenFiles() {
	w.openFiles = map[string]*sighting{}
	for _, s := range w.byPID {
		if !s.lastSeen.Equal(w.lastLook) {
			continue
		}
		for _, path := range s.FilesOpenForWriting(tfevents.IsFileName) {
			if other := w.openFiles[path]; other == nil || s.Start < other.Start {
				w.openFiles[path] = s
			}
		}
	}
}
