package inventory

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ringside/hardware/rdma"
	"ringside/spec"
)

// Locality is what lies nearest a device. What sysfs does not say is left empty.
type Locality struct {
	CPUs []int
	Node int // NUMA; -1 if the machine has only one
	// Ports has the active RDMA ports that are equally near, as in mlx5_0:1.
	Ports []string
}

// parseCPUList expands a list such as "0-3,8".
func parseCPUList(list string) (cpus []int) {
	for part := range strings.SplitSeq(list, ",") {
		var first, last int
		if n, _ := fmt.Sscanf(part, "%d-%d", &first, &last); n == 0 {
			continue
		}
		for cpu := first; cpu <= max(first, last); cpu++ {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

// Locate reads sysfs under root.
func Locate(root string, device spec.Device) Locality {
	found := Locality{Node: -1}
	folder := machine{root: rdma.DeviceFolder(root, device)}
	if folder.root == "" {
		return found
	}
	if n, err := strconv.Atoi(folder.read("numa_node")); err == nil {
		found.Node = n
	}
	found.CPUs = parseCPUList(folder.read("local_cpulist"))
	active := slices.DeleteFunc(rdma.Ports(root), func(p rdma.Port) bool { return !p.Active })
	nearest, _ := rdma.Nearest(root, device, active)
	for _, port := range nearest {
		found.Ports = append(found.Ports, port.Selector())
	}
	return found
}
