package inventory

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"ringside/spec"
)

// Locality is what lies nearest a device. What sysfs does not say is left empty.
type Locality struct {
	CPUs []int
	Node int    // NUMA; -1 if the machine has only one
	NIC  string // an RDMA adapter, such as mlx5_0
}

// Locate reads sysfs under root. Of adapters that are equally near, devices take each in turn.
func Locate(root string, device spec.Device) Locality {
	m, found := machine{root: root}, Locality{Node: -1}
	var domain, bus, slot, function int
	if n, _ := fmt.Sscanf(device.BusID, "%x:%x:%x.%x", &domain, &bus, &slot, &function); n != 4 {
		return found
	}
	folder := fmt.Sprintf("sys/bus/pci/devices/%04x:%02x:%02x.%x", domain, bus, slot, function)
	node := m.read(folder, "numa_node")
	if n, err := strconv.Atoi(node); err == nil {
		found.Node = n
	}
	for part := range strings.SplitSeq(m.read(folder, "local_cpulist"), ",") {
		var first, last int
		n, _ := fmt.Sscanf(part, "%d-%d", &first, &last)
		for cpu := first; n > 0 && cpu <= max(first, last); cpu++ {
			found.CPUs = append(found.CPUs, cpu)
		}
	}
	own, _ := filepath.EvalSymlinks(filepath.Join(root, folder))
	adapters, _ := filepath.Glob(filepath.Join(root, "sys/class/infiniband/*"))
	var nearest []string
	best := -1
	for _, adapter := range adapters {
		folder := "sys/class/infiniband/" + filepath.Base(adapter)
		path, err := filepath.EvalSymlinks(filepath.Join(adapter, "device"))
		if err != nil || own == "" || strings.Contains(m.read(folder, "ports/1/state"), "DOWN") {
			continue
		}
		nearness := 2 * sharedDepth(own, path) // the bridges that they share, and then the NUMA node
		if m.read(folder, "device/numa_node") == node {
			nearness++
		}
		if nearness > best {
			best, nearest = nearness, nil
		}
		if nearness == best {
			nearest = append(nearest, filepath.Base(adapter))
		}
	}
	if len(nearest) > 0 {
		found.NIC = nearest[device.Index%len(nearest)]
	}
	return found
}

func sharedDepth(a, b string) (depth int) {
	first, second := strings.Split(a, "/"), strings.Split(b, "/")
	for depth < min(len(first), len(second)) && first[depth] == second[depth] {
		depth++
	}
	return depth
}
