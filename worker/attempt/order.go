package attempt

import (
	"errors"
	"syscall"
	"time"

	"ringside/wire"
	"ringside/worker/supervisor"
)

// order tells the supervisor what should be running. It is nil while an adopted allocation waits for its first assignment.
func (a *Allocation) order() *supervisor.Order {
	// The assignment is read first, so that the check covers all the slots that it names.
	want := a.current()
	blocked := a.owner.Blocked(a)

	a.mu.Lock()
	order := &supervisor.Order{Stop: a.stopping, Kill: a.killing, KillStopped: a.killsStopped}
	var toStart []wire.Process
	if want != nil && !order.Stop && !blocked {
		toStart = a.notStarted(want)
	}
	a.mu.Unlock()

	if want == nil {
		if order.Stop {
			return order
		}
		return nil
	}
	order.Open = want.Open
	order.Limits = a.limits(want)
	if want.Stop || !order.Stop { // A stop of the worker's own does not wait for the ranks to save.
		order.Signal = signalOf(want)
	}
	order.Secrets = secretsOf(want)
	if want.Spec.Grace != nil {
		order.Grace = time.Duration(*want.Spec.Grace)
	}
	for _, p := range want.Processes {
		if p.Stop {
			order.End = append(order.End, p.ID)
		}
	}
	for _, p := range toStart {
		planned, err := a.plan(want, p)
		if errors.Is(err, errImagePending) {
			continue
		}
		if err != nil {
			a.abort(order, err)
			break
		}
		order.Processes = append(order.Processes, planned)
	}
	return order
}

// signalOf is nil unless the server asks for the spec's signal.
func signalOf(want *wire.Allocation) *supervisor.Signal {
	signal := want.Spec.Signal
	if !want.Signal || signal == nil || signal.Before == nil {
		return nil
	}
	return &supervisor.Signal{
		Number:      syscall.Signal(signal.Name.Number()),
		Before:      time.Duration(*signal.Before),
		HasLauncher: want.Spec.HasLauncher(),
		HasPeers:    want.Spec.Nodes > 1,
		ScriptOnly:  want.Spec.Slurm != nil && want.Spec.Slurm.SignalBatch,
	}
}

// notStarted lists the processes that the supervisor has no record of. The caller holds the lock.
func (a *Allocation) notStarted(want *wire.Allocation) []wire.Process {
	var processes []wire.Process
	for _, p := range want.Processes {
		if !a.state.Has(p.ID) {
			processes = append(processes, p)
		}
	}
	return processes
}

// abort fails the allocation, and turns order into one that starts nothing and stops everything.
func (a *Allocation) abort(order *supervisor.Order, err error) {
	a.fail(err)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stopping = true
	order.Processes = nil
	order.Stop = true
	order.Cause = a.state.Cause
}
