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

// bind holds a rank to what lies nearest its devices, as far as its spec asks and sysfs tells.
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
	if len(own.turns) > 0 {
		planned.Env["UCX_NET_DEVICES"] = strings.Join(own.turns, ",")
	}
	// NCCL cannot build its rings unless a node's ranks all see the same adapters. It gives each the nearest of them itself.
	all, err := a.nearest(want, want.Slots)
	if len(all.ports) > 0 {
		planned.Env["NCCL_IB_HCA"] = "=" + strings.Join(all.ports, ",") // without the =, mlx5_1 would match mlx5_10
	}
	return err
}

// nearby is what lies nearest some devices.
type nearby struct {
	cpus, nodes []int
	ports       []string
	turns       []string // one port for each device; they take those that are equally near in turn
}

func (a *Allocation) nearest(want *wire.Allocation, slots []int) (near nearby, err error) {
	devices, err := launch.Devices(want, slots, a.launchNode())
	for _, device := range devices {
		found := inventory.Locate(a.node.Root, device)
		near.cpus = append(near.cpus, found.CPUs...)
		near.nodes = append(near.nodes, found.Node)
		near.ports = append(near.ports, found.Ports...)
		if len(found.Ports) == 0 {
			continue
		}
		if turn := found.Ports[device.Index%len(found.Ports)]; !slices.Contains(near.turns, turn) {
			near.turns = append(near.turns, turn)
		}
	}
	slices.Sort(near.ports)
	near.ports = slices.Compact(near.ports)
	return near, err
}
