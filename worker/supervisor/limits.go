package supervisor

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"ringside/spec"
	"ringside/worker/cgroup"
	"ringside/worker/memwatch"
)

// firstLookAfter spares a run that ends at once.
const firstLookAfter = 50 * time.Millisecond

// Limits is what all of an allocation's processes may use together.
type Limits struct {
	// Cgroup is the folder of a cgroup that has the limits. Without one, the supervisor watches the memory itself.
	Cgroup string `json:"cgroup,omitempty"`
	// Memory is 0 for no limit. It is the sum of RankMemory for each of the node's ranks.
	Memory     spec.Memory `json:"memory,omitempty"`
	RankMemory spec.Memory `json:"rank_memory,omitempty"`
	// Launch and WorldSize say how a process's rank is found.
	Launch    string `json:"launch,omitempty"`
	WorldSize int    `json:"world_size,omitempty"`
}

// limiter holds an allocation to its limits. The zero value has none.
type limiter struct {
	Limits
	group *cgroup.Group
	// escaped says that a process could not be started in the cgroup.
	escaped atomic.Bool
	// lastLook is from before any kill by the kernel, whose victim can no longer be seen.
	lastLook atomic.Pointer[look]
	// over gets the one overrun.
	over     chan overrun
	enforced bool
	children map[int]*child // by pid, also those that have ended

	done     chan struct{}
	watching sync.WaitGroup
}

// start opens the cgroup, and begins to watch.
func (l *limiter) start(limits Limits) {
	l.Limits = limits
	l.children = map[int]*child{}
	l.done = make(chan struct{})
	if limits.Cgroup != "" {
		group, err := cgroup.Open(limits.Cgroup)
		if err != nil {
			fmt.Fprintln(os.Stderr, "open the allocation's cgroup:", err)
		}
		l.group = group
	}
	if limits.Memory > 0 {
		l.over = make(chan overrun, 1)
		l.watching.Go(l.watch)
	}
}

func (l *limiter) close() {
	close(l.done)
	l.watching.Wait()
	if l.group != nil {
		_ = l.group.Close() // nothing was written
	}
}

func (l *limiter) started(pid int, c *child) {
	if l.Memory > 0 {
		l.children[pid] = c
	}
}

// forkExec starts a child in the cgroup. If the kernel refuses that, it starts it outside, where it is watched.
func (l *limiter) forkExec(path string, args []string, attributes syscall.ProcAttr) (int, error) {
	if l.group == nil {
		return syscall.ForkExec(path, args, &attributes)
	}
	inside := attributes
	inside.Sys = new(*attributes.Sys)
	l.group.Enter(inside.Sys)
	pid, refusal := syscall.ForkExec(path, args, &inside)
	if refusal == nil {
		return pid, nil
	}
	pid, err := syscall.ForkExec(path, args, &attributes)
	if err == nil {
		fmt.Fprintln(os.Stderr, "start a process in the allocation's cgroup:", refusal)
		l.escaped.Store(true)
	}
	return pid, err
}

// watch has a goroutine of its own, because counting a large process's pages takes seconds.
func (l *limiter) watch() {
	meter := memwatch.New(os.Getpid(), l.Memory)
	for pause := firstLookAfter; ; pause = meter.Pause() {
		select {
		case <-l.done:
			return
		case <-time.After(pause):
		}
		if found := l.check(meter); found != nil {
			l.over <- *found
			return
		}
	}
}

func (l *limiter) check(meter *memwatch.Meter) *overrun {
	usage := meter.Look()
	if l.group != nil {
		seen := l.describe(usage, l.lastLook.Load())
		killed, err := l.group.OutOfMemory()
		if killed {
			return l.killedByKernel()
		}
		l.lastLook.Store(seen)
		if err == nil && !l.escaped.Load() {
			return nil
		}
	}
	excess := meter.Excess()
	if excess == nil {
		return nil
	}
	return &overrun{used: excess.Total(), look: l.describe(excess, nil)}
}

// killedByKernel is nil unless the kernel has killed a process for the cgroup's limit.
func (l *limiter) killedByKernel() *overrun {
	if l.group == nil || l.Memory == 0 {
		return nil
	}
	if killed, _ := l.group.OutOfMemory(); !killed { // if it cannot tell, the watch has taken over
		return nil
	}
	return &overrun{look: l.lastLook.Load()}
}
