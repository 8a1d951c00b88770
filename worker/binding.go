package worker

import (
	"slices"
	"strings"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/inventory"
	"ringside/worker/launch"
	"ringside/worker/supervisor"
)

// bind holds a rank to what lies nearest its devices, as far as its spec asks and sysfs tells.
func (s *share) bind(want *wire.Share, p wire.Process, planned *supervisor.Process) error {
	if len(want.Spec.Bind) == 0 {
		return nil
	}
	devices, err := launch.Devices(want, p.Slots, s.launchNode())
	var cpus, nodes []int
	var nics []string
	for _, device := range devices {
		near := inventory.Locate(s.w.root, device)
		if cpus, nodes = append(cpus, near.CPUs...), append(nodes, near.Node); near.NIC != "" && !slices.Contains(nics, near.NIC+":1") {
			nics = append(nics, near.NIC+":1")
		}
	}
	if slices.Contains(want.Spec.Bind, spec.BindNUMA) && len(cpus) > 0 {
		if planned.CPUs, planned.MemoryNode = cpus, nodes[0]; len(slices.Compact(nodes)) > 1 {
			planned.MemoryNode = -1
		}
	}
	if slices.Contains(want.Spec.Bind, spec.BindNIC) && len(nics) > 0 {
		list := strings.Join(nics, ",")
		planned.Env["UCX_NET_DEVICES"], planned.Env["NCCL_IB_HCA"] = list, "="+list // without the =, mlx5_1 would match mlx5_10
	}
	return err
}
