package attempt

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/proc"
	"ringside/worker/supervisor"
)

// Run starts the allocation, unless it was adopted, and returns once it has ended and has
// left the assignment. If ctx ends first, Run leaves everything as it is for the next worker.
func (a *Allocation) Run(ctx context.Context) {
	defer a.unassign(nil)
	started := a.execute(ctx)
	a.endPulls()
	if ctx.Err() != nil {
		return
	}
	a.releaseImages()
	a.removeCgroup()
	a.vacate()
	a.removeRecorderPipes()
	a.sendLastSummary()
	a.output.Finish()
	mayDelete := true
	if started {
		a.checkNodeAfterFailure()
		if tail := a.failedRankTail(); tail != "" {
			a.explainIgnored(tail)
		}
		mayDelete = a.saveFiles(ctx)
	}
	if mayDelete {
		a.keepUnpacked()
	}
	a.finish()
	<-a.assigned.Done()
	if ctx.Err() != nil {
		return
	}
	a.removeCommonWorkDir()
	if mayDelete {
		a.node.deleteFolder(a.dir)
	}
}

// vacate frees the slots of an allocation that has no process left.
func (a *Allocation) vacate() {
	a.mu.Lock()
	a.vacated = true
	a.mu.Unlock()
	a.unoccupy()
	a.owner.SlotsFreed()
}

// finish reports the allocation as done, once the server has its output.
func (a *Allocation) finish() {
	err := a.output.Wait(a.assigned)
	if a.assigned.Err() != nil {
		return
	}
	if err != nil {
		a.fail(err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.done = true
	a.owner.StatusChanged()
}

// execute returns when no process of the allocation is left, or ctx ends. It reports whether any may have run.
func (a *Allocation) execute(ctx context.Context) (started bool) {
	if a.adopted != nil {
		a.resume(ctx)
		return true
	}
	if err := a.prepare(a.wanted); err != nil {
		stopped := errors.Is(err, context.Canceled) || a.wanted.Err() != nil
		if !stopped && !errors.Is(err, errIdle) {
			a.explainIgnored(err.Error())
			a.failStart(err)
		}
		return false
	}
	stopRelay, err := a.startRelay()
	if err != nil {
		a.failStart(err)
		return false
	}
	defer stopRelay()
	a.makeCgroup()
	client, err := a.node.Supervisors.Start(a.dir)
	if err != nil {
		a.blameNode("the worker cannot start a supervisor: "+err.Error(), "Check the worker's limits on processes and open files, then resume the node.")
		a.fail(err)
		return false
	}
	a.follow(ctx, client)
	return true
}

// resume follows an adopted supervisor. It does so even without a relay, since the processes still have to be stopped.
func (a *Allocation) resume(ctx context.Context) {
	stopRelay, err := a.startRelay()
	if err != nil {
		a.fail(err)
	} else {
		defer stopRelay()
	}
	a.follow(ctx, a.adopted)
}

// handler is the allocation as a [supervisor.Handler].
type handler struct{ allocation *Allocation }

func (h handler) Order() *supervisor.Order { return h.allocation.order() }

func (h handler) Apply(record supervisor.Record) { h.allocation.apply(record) }

// follow returns when the supervisor has finished or died, or ctx ends.
func (a *Allocation) follow(ctx context.Context, client *supervisor.Client) {
	running, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	a.node.Tasks.Go(func() { a.watchLaunchers(running) })
	a.node.Tasks.Go(func() { a.enforceKill(running) })
	a.node.Tasks.Go(func() { a.sendSnapshots(running) })
	a.watchRanks(running)
	err := client.Follow(ctx, handler{a}, a.changed)
	a.mu.Lock()
	finished := a.state.Finished
	a.mu.Unlock()
	switch {
	case finished && err == nil:
		a.node.Tasks.Go(client.Release)
	case ctx.Err() != nil:
		client.Leave()
	default:
		a.reapOrphans(ctx, client.Reap())
	}
}

// reapOrphans fails an allocation whose supervisor died, and kills the processes that it left.
func (a *Allocation) reapOrphans(ctx context.Context, howItDied string) {
	a.mu.Lock()
	state := a.state // nothing else changes it now
	a.mu.Unlock()
	a.fail(supervisorDeath(state, howItDied))
	if supervisor.KillOrphans(ctx, state, a.markerEntry()) != nil {
		return
	}
	for _, p := range state.Processes {
		if p.Exit == nil {
			p.Exit = &wire.Exit{Code: 128 + int(syscall.SIGKILL), Signal: "SIGKILL", At: time.Now(), Stopped: true}
			a.apply(supervisor.Record{Process: &p})
		}
	}
}

func supervisorDeath(state supervisor.State, howItDied string) *spec.Cause {
	if state.Header != nil && state.Header.Boot != proc.BootID() {
		return &spec.Cause{
			Code:     spec.CauseNodeLost,
			Evidence: "the node restarted during the run",
			Advice:   "Look in the node's system log for the reason, and submit the run again.",
		}
	}
	cause := &spec.Cause{
		Code:     spec.CauseExit,
		Evidence: "the run's supervisor on this node died",
		Advice:   "Look in the node's kernel log for the OOM killer, and check for a full disk and for scripts that kill by name.",
	}
	if howItDied != "" {
		cause.Evidence += fmt.Sprintf(" (%s)", howItDied)
	}
	return cause
}

// apply takes one of the supervisor's records.
func (a *Allocation) apply(record supervisor.Record) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(record.Wrote) > 0 {
		for _, process := range record.Wrote {
			a.output.Wrote(process)
			a.heard(process)
		}
		return
	}
	if len(record.Probed) > 0 { // A probe's steps do not count against stall_timeout.
		for _, process := range record.Probed {
			a.output.Wrote(process)
		}
		return
	}
	if record.Warning != nil {
		record.Warning.Node = a.node.Name
	}
	a.state.Apply(record)
	if p := record.Process; p != nil {
		a.hold(p.Slots)
		if p.Exit != nil {
			a.output.Exited(p.ID)
		} else {
			a.heard(p.ID)
			a.output.Wrote(p.ID) // it may have written while no worker was listening
		}
	}
	a.owner.StatusChanged()
}
