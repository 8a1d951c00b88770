package attempt

import (
	"errors"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/cgroup"
	"ringside/worker/supervisor"
)

func (a *Allocation) cgroupName() string { return "run-" + a.node.Folder.WorkerID + "-" + a.id }

// makeCgroup gives an allocation that states a limit a cgroup, if the worker can make one.
func (a *Allocation) makeCgroup() {
	limits := a.current().Resources
	if limits == (spec.Resources{}) {
		return
	}
	dir, err := a.node.Cgroups.Make(a.cgroupName(), limits)
	if err != nil && !errors.Is(err, cgroup.ErrNotDelegated) {
		a.node.Log.Warn("cannot make a cgroup, so the run's memory is watched and its cpus are not enforced", "attempt", a.id, "error", err)
	}
	a.cgroup = dir
}

// removeCgroup is for an allocation that has no process left. An adopted one may have had its cgroup from an earlier worker.
func (a *Allocation) removeCgroup() {
	if a.cgroup == "" && a.adopted == nil {
		return
	}
	if err := cgroup.Remove(a.cgroupName()); err != nil {
		a.node.Log.Warn("cannot remove an allocation's cgroup", "attempt", a.id, "error", err)
	}
}

// limits is nil for an allocation that states none.
func (a *Allocation) limits(want *wire.Allocation) *supervisor.Limits {
	if want.Resources == (spec.Resources{}) {
		return nil
	}
	return &supervisor.Limits{
		Cgroup:     a.cgroup,
		Memory:     want.Resources.Memory,
		RankMemory: want.Spec.Memory,
		Launch:     want.Spec.Launch,
		WorldSize:  want.Spec.Ranks(),
	}
}
