package doctor

import (
	"fmt"

	"ringside/spec"
	"ringside/worker/cgroup"
	"ringside/worker/inventory"
)

// checkLimits says what a worker that was started like this process would offer, and how it would hold runs to their cpus and memory.
func checkLimits() []Result {
	offered := inventory.Resources()
	offer := Result{"resources", OK, fmt.Sprintf("runs may have %s and %v of memory, unless the worker has --cpus or --memory", spec.Count(offered.CPUs, "core"), offered.Memory), ""}
	dir, err := cgroup.Delegated()
	if err != nil {
		return []Result{offer, {"limits", OK, "memory is enforced by watching a run's processes, and cpus is not enforced: " + err.Error(),
			"For a cgroup, run the worker on cgroup v2 from deploy/ringside-worker.service, which has Delegate=yes. " +
				"To check that here, run `sudo systemd-run --pipe -p Delegate=yes ringside doctor`."}}
	}
	if !cgroup.LimitsCPUs(dir) {
		return []Result{offer, {"limits", OK, "memory is enforced by cgroups beneath " + dir + ", and cpus is not enforced", "Delegate the cpu controller too."}}
	}
	return []Result{offer, {"limits", OK, "memory and cpus are enforced by cgroups beneath " + dir, ""}}
}
