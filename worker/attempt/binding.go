package attempt

import (
	"slices"
	"strings"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/inventory"
	"ringside/worker/launch"
	"ringside/worker/supervisor"
)

// bind pins a rank to the CPUs, memory and adapters nearest its devices, if its spec asks for that and sysfs knows them.
func (a *Allocation) bind(want *wire.Allocation, p wire.Process, planned *supervisor.Process) error {
	if len(want.Spec.Bind) == 0 {
		return nil
	}
	own, err := a.nearest(want, p.Slots)
	if err != nil {
		return err
	}
	if slices.Contains(want.Spec.Bind, spec.BindNUMA) && len(own.cpus) > 0 {
		planned.CPUs = own.cpus
		planned.MemoryNode = own.nodes[0]
		if len(slices.Compact(own.nodes)) > 1 {
			planned.MemoryNode = -1
		}
	}
	if !slices.Contains(want.Spec.Bind, spec.BindNIC) {
		return nil
	}
	if len(own.chosen) > 0 {
		planned.Env["UCX_NET_DEVICES"] = strings.Join(own.chosen, ",")
	}
	// NCCL cannot build its rings unless a node's ranks all see the same adapters. It picks the nearest for each rank itself.
	all, err := a.nearest(want, want.Slots)
	if err != nil {
		return err
	}
	if len(all.ports) > 0 {
		planned.Env["NCCL_IB_HCA"] = "=" + strings.Join(all.ports, ",") // without the =, mlx5_1 would match mlx5_10
	}
	return nil
}

// nearby is the hardware nearest to some devices.
type nearby struct {
	cpus  []int
	nodes []int // NUMA nodes
	ports []string
	// chosen has one port for each device. Devices take turns among ports that are equally near.
	chosen []string
}

func (a *Allocation) nearest(want *wire.Allocation, slots []int) (nearby, error) {
	devices, err := launch.Devices(want, slots, a.launchNode())
	if err != nil {
		return nearby{}, err
	}
	var near nearby
	for _, device := range devices {
		found := inventory.Locate(a.node.Root, device)
		near.cpus = append(near.cpus, found.CPUs...)
		near.nodes = append(near.nodes, found.Node)
		near.ports = append(near.ports, found.Ports...)
		if len(found.Ports) == 0 {
			continue
		}
		if port := found.Ports[device.Index%len(found.Ports)]; !slices.Contains(near.chosen, port) {
			near.chosen = append(near.chosen, port)
		}
	}
	slices.Sort(near.ports)
	near.ports = slices.Compact(near.ports)
	return near, nil
}
