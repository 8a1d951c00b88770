package cgroup

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const eventsFile = "memory.events"

// Group is an allocation's cgroup, as its supervisor uses it.
type Group struct {
	dir *os.File
	// events stays open, so that it fails for good once the memory controller is taken away. One that
	// is given back starts with no limit, and does not count what the processes already hold.
	events *os.File
}

// Open opens a cgroup that [Tree.Make] has made.
func Open(path string) (*Group, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	events, err := os.Open(filepath.Join(path, eventsFile))
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return &Group{dir: dir, events: events}, nil
}

// Close leaves the cgroup as it is.
func (g *Group) Close() error { return errors.Join(g.dir.Close(), g.events.Close()) }

// OutOfMemory reports whether the kernel has killed a process for the cgroup's own limit. It fails once that limit is not in force.
func (g *Group) OutOfMemory() (bool, error) {
	text := make([]byte, 512)
	size, err := g.events.ReadAt(text, 0)
	if !errors.Is(err, io.EOF) && err != nil {
		return false, err
	}
	events := strings.Fields(string(text[:size]))
	// oom_kill alone also counts the kills of a node that has run out of memory.
	return count(events, "oom") > 0 && count(events, "oom_kill") > 0, nil
}

// Spared reports whether the kernel is known to have killed nothing for lack of memory in an
// allocation's cgroup or, if dir is empty, in the one that the runs with no limit share.
func Spared(dir string) bool {
	if dir == "" {
		own, _ := locate("")
		if filepath.Base(own.dir) != workerLeaf {
			return false
		}
		dir = own.dir
	}
	events := fields(dir, eventsFile)
	return slices.Contains(events, "oom_kill") && count(events, "oom_kill") == 0
}

// count is the number that follows name among the words of an events file.
func count(events []string, name string) int64 { return number(events, slices.Index(events, name)+1) }
