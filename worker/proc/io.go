package proc

import (
	"slices"
	"time"
)

// IO is how many bytes a process has read and written, or 0 if we may not know. Sockets count only if they are used as files.
func (id ID) IO() (read, written uint64) {
	entry, err := open(id.PID)
	if err != nil {
		return 0, 0
	}
	counts, _ := entry.IO() // it may have ended
	// WChar grows only when a call returns. WriteBytes also shows one long call, and writes through a mapping.
	return counts.RChar, counts.WChar + counts.WriteBytes
}

// Thread is one thread of a process. The main thread has the process's own ID.
type Thread struct {
	ID  ID
	CPU time.Duration
	// WaitsForDisk says that it is in an uninterruptible wait, as in fsync.
	WaitsForDisk bool
}

// Threads lists the process's threads.
func (id ID) Threads() (threads []Thread) {
	fs, err := mount()
	if err != nil {
		return nil
	}
	entries, _ := fs.AllThreads(id.PID) // it may have ended
	for _, entry := range entries {
		stat, err := entry.Stat()
		if err != nil {
			continue // it has ended
		}
		threads = append(threads, Thread{
			ID:           ID{PID: entry.PID, Start: stat.Starttime},
			CPU:          time.Duration(stat.UTime+stat.STime) * Tick,
			WaitsForDisk: stat.State == "D",
		})
	}
	return threads
}

// Subtree picks a process and its descendants from a list that [Family] returned.
func Subtree(family []Process, top ID) (subtree []Process) {
	for _, p := range family { // Parents come before their children.
		if p.ID == top || slices.ContainsFunc(subtree, func(parent Process) bool { return parent.PID == p.Parent }) {
			subtree = append(subtree, p)
		}
	}
	return subtree
}
