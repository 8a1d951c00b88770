// Package proc finds, identifies and signals the processes of a Linux node, and
// reaches programs and sockets through /proc where their paths would not do.
package proc

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// ID tells a process from any later one of the same boot that takes its pid.
type ID struct {
	PID   int    `json:"pid"`
	Start uint64 `json:"start"` // clock ticks since boot
}

// Process is one entry of the process table.
type Process struct {
	ID
	Parent, Group int
	// Dead says that it holds nothing any more, and only waits to be reaped.
	Dead bool
}

// BootID changes whenever the machine starts. It is empty if the kernel hides it.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(id))
}

// Find looks up the process that now has pid.
func Find(pid int) (Process, error) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return Process{}, err
	}
	// The name, in brackets, may itself hold spaces and brackets.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	const state, parent, group, threads, start = 0, 1, 2, 17, 19
	if len(fields) <= start {
		return Process{}, fmt.Errorf("process %d has a short status line: %q", pid, stat)
	}
	p := Process{ID: ID{PID: pid}}
	p.Parent, _ = strconv.Atoi(fields[parent])
	p.Group, _ = strconv.Atoi(fields[group])
	p.Start, _ = strconv.ParseUint(fields[start], 10, 64)
	// A process whose first thread has ended shows as a zombie while the others run on.
	p.Dead = (fields[state] == "Z" || fields[state] == "X") && (fields[threads] == "1" || fields[threads] == "0")
	return p, nil
}

// Family lists the live processes that root accepts, and all their live descendants.
func Family(root func(Process) bool) ([]Process, error) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return nil, err
	}
	var family []Process
	children := map[int][]Process{}
	for _, name := range names {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		switch p, err := Find(pid); {
		case err != nil || p.Dead:
		case root(p):
			family = append(family, p)
		default:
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
