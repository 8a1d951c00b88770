// Package tensorboard follows the event files that an allocation's processes write, and passes on their scalars.
//
// It runs in the supervisor, which outlives the worker, so no file is ever read twice.
package tensorboard

import (
	"sync"
	"syscall"
	"time"

	"ringside/spec"
	"ringside/worker/proc"
)

// Plan says where an allocation's event files may be.
type Plan struct {
	Folders []Folder `json:"folders"`
	// Private lists the folders to which nothing but this allocation writes.
	Private []string `json:"private,omitempty"`
	// Launcher says that the processes start the ranks. Otherwise each is one.
	Launcher bool `json:"launcher,omitempty"`
	// Ranks is the number of the run's world ranks.
	Ranks int `json:"ranks"`
	// First says that this is the run's first node, and Alone that it is the only one.
	First bool `json:"first,omitempty"`
	Alone bool `json:"alone,omitempty"`
	// BesideFirst says that this is another node on the first node's machine, and OneMachine that all nodes are on it.
	BesideFirst bool `json:"beside_first,omitempty"`
	OneMachine  bool `json:"one_machine,omitempty"`
}

// Folder is searched, with those below it. It need not exist yet.
type Folder struct {
	Path string `json:"path"`
	// Name goes before the paths of its files, when their series are named.
	Name string `json:"name,omitempty"`
	// Named says that the spec gave it for event files, and RunsOwn that no other run writes to it.
	Named   bool `json:"named,omitempty"`
	RunsOwn bool `json:"runs_own,omitempty"`
}

// Process is one that the supervisor has started.
type Process struct {
	PID int
	// Number is its world rank, unless the plan has a launcher.
	Number int
	// Add takes whole lines of [ringside/wire.Logged].
	Add func(lines []byte)
}

const (
	// firstLook leaves short runs alone.
	firstLook = 250 * time.Millisecond
	// readEvery and searchEvery are the least times between two turns. After a slow one there is a rest of so many times its length.
	readEvery   = 500 * time.Millisecond
	readRest    = 10
	searchEvery = time.Second
	searchRest  = 50
	// finishTimeout bounds the last read, since a file system may hang.
	finishTimeout = 30 * time.Second
)

// Follower reads an allocation's event files until [Follower.Finish].
//
// One goroutine reads, with the ranks' account. It has no access to the spool, so another makes its calls.
type Follower struct {
	warn func(spec.Cause)

	mu        sync.Mutex
	processes []Process

	calls chan func()
	// finishing asks for the last read, abandoned gives it up, and done says that no more calls are made.
	finishing, abandoned, done chan struct{}
}

// Start has to be called before the first process starts, since it notes which files were there already.
// account is the ranks', or nil for the caller's own.
func Start(plan Plan, account *syscall.Credential, warn func(spec.Cause)) *Follower {
	f := &Follower{warn: warn, calls: make(chan func()), finishing: make(chan struct{}), abandoned: make(chan struct{}), done: make(chan struct{})}
	r := newReading(plan, f)
	go f.makeCalls()
	go func() {
		defer close(f.calls)
		if err := proc.AsAccount(account, func() { f.follow(r) }); err != nil {
			r.warnf(adviceAccess, "TensorBoard's files were not read: %v", err)
		}
	}()
	return f
}

// Add notes a process. The first one gets the values whose writer is not known.
func (f *Follower) Add(p Process) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.processes = append(f.processes, p)
}

func (f *Follower) started() []Process {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.processes
}

// Finish is called when no process is left. It returns once all that they wrote has been passed on.
func (f *Follower) Finish() {
	close(f.finishing)
	select {
	case <-f.done:
	case <-time.After(finishTimeout):
		close(f.abandoned)
		<-f.done
		f.warn(spec.Cause{
			Code:     spec.CauseSeriesDropped,
			Evidence: "TensorBoard's files were still being read " + finishTimeout.String() + " after the last process ended, so the last values may be missing",
			Advice:   "Check the node's file systems. Name the folder of the event files with tensorboard in the spec, so that no other is searched.",
		})
	}
}

func (f *Follower) follow(r *reading) {
	searches := time.NewTimer(firstLook)
	reads := time.NewTimer(firstLook + readEvery)
	looks := time.NewTimer(firstLook)
	for {
		select {
		case <-looks.C:
			looks.Reset(rest(r.lookAtProcesses, readEvery, searchRest))
		case <-searches.C:
			searches.Reset(rest(r.search, searchEvery, searchRest))
			reads.Reset(0)
		case <-reads.C:
			reads.Reset(rest(r.read, readEvery, readRest))
		case <-f.finishing:
			r.finish()
			return
		}
	}
}

// rest does some work, and returns how long to wait before doing it again.
func rest(work func(), least time.Duration, factor int) time.Duration {
	start := time.Now()
	work()
	return min(max(least, time.Duration(factor)*time.Since(start)), time.Minute)
}

// call has a function called with the supervisor's own account. It reports false once the reading is abandoned.
func (f *Follower) call(do func()) bool {
	select {
	case f.calls <- do:
		return true
	case <-f.abandoned:
		return false
	}
}

func (f *Follower) makeCalls() {
	defer close(f.done)
	for {
		select {
		case do, open := <-f.calls:
			if !open {
				return
			}
			do()
		case <-f.abandoned:
			return
		}
	}
}
