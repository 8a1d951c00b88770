// Package proc finds, identifies and signals the processes of a Linux node, and
// reaches programs and sockets through /proc where their paths would not do.
package proc

import (
	"bytes"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// Tick is the unit of the times in /proc.
const Tick = 10 * time.Millisecond

// forkedWithoutExec is the kernel's flag PF_FORKNOEXEC.
const forkedWithoutExec = 0x40

// ID tells a process from any later one of the same boot that takes its pid.
type ID struct {
	PID   int    `json:"pid"`
	Start uint64 `json:"start"` // clock ticks since boot
}

// Process is one entry of the process table.
type Process struct {
	ID
	Parent, Group int
	// Name is the kernel's name for it, of at most 15 bytes.
	Name string
	// Forked says that it has executed no program since it was forked.
	Forked bool
	// Dead says that it holds nothing any more, and only waits to be reaped.
	Dead bool
	// Running says that its main thread is on a CPU, or waits for one.
	Running bool
	// Stopped says that a signal or a debugger has stopped it.
	Stopped bool
	// CPU is the time that all its threads have run.
	CPU time.Duration
}

// BootID changes whenever the machine starts. It is empty if the kernel hides it.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(id))
}

// mount opens /proc once.
var mount = sync.OnceValues(procfs.NewDefaultFS)

func open(pid int) (procfs.Proc, error) {
	fs, err := mount()
	if err != nil {
		return procfs.Proc{}, err
	}
	return fs.Proc(pid)
}

// Find looks up the process that now has pid.
func Find(pid int) (Process, error) {
	entry, err := open(pid)
	if err != nil {
		return Process{}, err
	}
	return describe(entry)
}

func describe(entry procfs.Proc) (Process, error) {
	stat, err := entry.Stat()
	if err != nil {
		return Process{}, err
	}
	// A process whose first thread has ended shows as a zombie while the others run on.
	dead := (stat.State == "Z" || stat.State == "X") && stat.NumThreads <= 1
	return Process{
		ID:      ID{PID: entry.PID, Start: stat.Starttime},
		Parent:  stat.PPID,
		Group:   stat.PGRP,
		Name:    stat.Comm,
		Forked:  stat.Flags&forkedWithoutExec != 0,
		Dead:    dead,
		Running: stat.State == "R",
		Stopped: stat.State == "T" || stat.State == "t",
		CPU:     time.Duration(stat.UTime+stat.STime) * Tick,
	}, nil
}

// Now describes the process, and reports whether it is still alive.
func (id ID) Now() (Process, bool) {
	p, err := Find(id.PID)
	return p, err == nil && p.ID == id && !p.Dead
}

// Ancestors lists the process's parent, that one's parent, and so on.
func (p Process) Ancestors() []ID {
	var ancestors []ID
	for {
		parent, err := Find(p.Parent)
		if err != nil || parent.Start > p.Start { // A younger process has taken the parent's pid.
			return ancestors
		}
		ancestors = append(ancestors, parent.ID)
		p = parent
	}
}

// PIDs lists the machine's processes, without reading anything of them.
func PIDs() ([]int, error) {
	fs, err := mount()
	if err != nil {
		return nil, err
	}
	entries, err := fs.AllProcs()
	pids := make([]int, len(entries))
	for i, entry := range entries {
		pids[i] = entry.PID
	}
	return pids, err
}

// Family lists the live processes that isRoot accepts, and all their live descendants.
func Family(isRoot func(Process) bool) ([]Process, error) {
	fs, err := mount()
	if err != nil {
		return nil, err
	}
	entries, err := fs.AllProcs()
	if err != nil {
		return nil, err
	}
	var family []Process
	children := map[int][]Process{}
	for _, entry := range entries {
		p, err := describe(entry)
		if err != nil || p.Dead {
			continue // it has ended since it was listed
		}
		if isRoot(p) {
			family = append(family, p)
		} else {
			children[p.Parent] = append(children[p.Parent], p)
		}
	}
	for i := 0; i < len(family); i++ {
		family = append(family, children[family[i].PID]...)
	}
	return family, nil
}

// Signal signals the process if it still exists, and never a successor to its pid.
func (id ID) Signal(signal syscall.Signal) {
	// The handle is a pidfd where the kernel has them, so the check cannot go stale.
	handle, err := os.FindProcess(id.PID)
	if err != nil {
		return
	}
	defer handle.Release() //nolint:errcheck // it only closes the pidfd
	if now, err := Find(id.PID); err == nil && now.ID == id {
		_ = handle.Signal(signal)
	}
}
