package attempt

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/datadir"
	"ringside/worker/keep"
	"ringside/worker/proc"
	"ringside/worker/shipper"
	"ringside/worker/summary"
	"ringside/worker/supervisor"
	"ringside/worker/wake"
)

// Allocation is this node's part of one attempt. One goroutine, in [Allocation.Run],
// takes it from its assignment to the deletion of its folder.
type Allocation struct {
	node    *Node
	owner   Owner
	id      string
	dir     string
	adopted *supervisor.Client // nil unless an earlier worker started it
	cgroup  string             // its folder, if this worker made one; set before the supervisor starts
	output  *shipper.Source
	watcher *summary.Watcher // nil unless its ranks have the probe; only the goroutine in Run uses it
	killed  wake.Signal
	changed wake.Signal // raised when what it should do, or may do, changes
	// snapshots is nil until the allocation looks for files to send while its ranks run.
	snapshots atomic.Pointer[keep.Snapshots]
	// unpacked describes the folders that the next attempt may have, by their paths. Only the goroutine in Run uses it.
	unpacked map[string]datadir.Listing
	pulls    imagePulls

	// assigned ends when the allocation leaves the assignment, or the worker stops.
	assigned context.Context
	unassign context.CancelCauseFunc
	// wanted ends with assigned, or when the allocation is told to stop.
	wanted context.Context
	unwant context.CancelFunc
	// occupied ends when no process is left, or the allocation leaves the assignment.
	occupied context.Context
	unoccupy context.CancelFunc
	// uploading ends with assigned, or soon after a forced cancel.
	uploading  context.Context
	endUploads context.CancelCauseFunc

	mu           sync.Mutex
	want         *wire.Allocation // never changed in place; nil until an adopted allocation is assigned
	runKey       string
	stopping     bool
	killing      bool // its grace period is over
	killsStopped bool // a process that a signal has stopped gets no grace
	slots        map[int]bool
	state        supervisor.State
	stopDelayed  bool // while it gathers evidence
	ready        bool
	failedCheck  *spec.Diagnosis // from its preflight check
	warnings     []spec.Cause
	nodeFault    *spec.Cause
	silence      time.Duration // since a rank last wrote
	quiet        bool
	clues        wire.Clues
	held         *spec.HeldFiles
	vacated      bool // no process is left, so its slots are free
	done         bool
}

// New returns an allocation that has not started. Call [Allocation.Update] before [Allocation.Run].
func (n *Node) New(ctx context.Context, owner Owner, attemptID string) *Allocation {
	a := &Allocation{
		node:     n,
		owner:    owner,
		id:       attemptID,
		dir:      filepath.Join(n.Folder.Allocations(), attemptID),
		changed:  wake.New(),
		killed:   wake.New(),
		unpacked: map[string]datadir.Listing{},
		slots:    map[int]bool{},
	}
	a.output = n.Shipper.Open(attemptID, a.dir)
	a.assigned, a.unassign = context.WithCancelCause(ctx)
	a.wanted, a.unwant = context.WithCancel(a.assigned)
	a.occupied, a.unoccupy = context.WithCancel(context.WithoutCancel(ctx))
	a.uploading, a.endUploads = context.WithCancelCause(a.assigned)
	return a
}

// Adopt takes over an allocation that an earlier worker left in the data folder.
// If that one never started, Adopt deletes its folder and returns nil.
func (n *Node) Adopt(ctx context.Context, owner Owner, attemptID string) (*Allocation, error) {
	dir := filepath.Join(n.Folder.Allocations(), attemptID)
	client, records, err := supervisor.Adopt(ctx, dir)
	if err != nil {
		return nil, fmt.Errorf("adopt an allocation: %w", err)
	}
	if len(records) == 0 {
		n.deleteFolder(dir)
		return nil, nil
	}
	a := n.New(ctx, owner, attemptID)
	a.adopted = client
	if plan, err := keep.ReadPlan(a.path(planFile)); err == nil {
		a.runKey = plan.RunKey
	}
	for _, record := range records {
		a.apply(record)
	}
	if header := a.state.Header; header != nil && header.Boot == proc.BootID() {
		n.Cgroups.Adopt(header.Supervisor)
	}
	return a, nil
}

func (n *Node) deleteFolder(dir string) {
	if err := datadir.RemoveAll(dir); err != nil {
		n.Log.Warn("cannot delete an allocation's folder", "error", err)
	}
}

// ID is the attempt's id.
func (a *Allocation) ID() string { return a.id }

// Occupied ends once the allocation has no process left, or has left the assignment.
func (a *Allocation) Occupied() context.Context { return a.occupied }

// RunKey is the key of the allocation's run, or empty if that is not known.
func (a *Allocation) RunKey() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.runKey
}

// Slots lists the slots that the allocation holds or waits for. It is empty once no process is left.
func (a *Allocation) Slots() []int {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.vacated {
		return nil
	}
	return slices.Collect(maps.Keys(a.slots))
}

// Wake makes an allocation that waits for slots ask [Owner.Blocked] again.
func (a *Allocation) Wake() { a.changed.Raise() }

// Update takes the allocation's entry in the server's assignment, or nil if it has none.
func (a *Allocation) Update(want *wire.Allocation) {
	a.mu.Lock()
	defer a.mu.Unlock()
	defer a.changed.Raise()
	if want == nil {
		a.output.Drop()
		a.unassign(errUnassigned)
		a.unoccupy()
		a.stop()
		return
	}
	if a.want == nil && want.Spec.StallTimeout > 0 {
		a.node.Tasks.Go(func() { a.watchSilence(time.Duration(want.Spec.StallTimeout)) })
	}
	a.want = want
	a.output.Describe(want)
	if datadir.IsFileName(want.RunKey) {
		a.runKey = want.RunKey
	}
	a.hold(want.Slots)
	for _, p := range want.Processes {
		a.hold(p.Slots)
	}
	if want.Stop {
		a.stopAsAsked(want)
	}
}

// Status is what the server is told of the allocation.
func (a *Allocation) Status() wire.AllocationStatus {
	a.mu.Lock()
	defer a.mu.Unlock()
	status := wire.AllocationStatus{
		AttemptID:   a.id,
		Ready:       a.ready,
		FailedCheck: a.failedCheck,
		Warnings:    slices.Concat(a.warnings, a.state.Warnings),
		Done:        a.done,
		Cause:       a.state.Cause,
		NodeFault:   a.nodeFault,
		Quiet:       a.quiet,
		Images:      a.imageStatus(),
	}
	if a.done {
		status.Held = a.held
	}
	if a.done && len(a.clues.Stacks)+len(a.clues.Ignored) > 0 {
		status.Clues = new(a.clues)
	}
	for _, p := range a.state.Processes {
		status.Processes = append(status.Processes, wire.ProcessStatus{ID: p.ID, PID: p.Identity.PID, Exit: p.Exit})
	}
	return status
}

// current is the allocation's entry in the latest assignment that had one.
func (a *Allocation) current() *wire.Allocation {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.want
}

// hold adds to the allocation's slots. The caller holds the lock.
func (a *Allocation) hold(slots []int) {
	for _, slot := range slots {
		a.slots[slot] = true
	}
}

// awaitAssignment waits for the first assignment. It returns nil for an adopted allocation that the server does not know.
func (a *Allocation) awaitAssignment() *wire.Allocation {
	for {
		if want := a.current(); want != nil {
			return want
		}
		select {
		case <-a.changed:
		case <-a.assigned.Done():
			return nil
		}
	}
}
