package rdma

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"ringside/spec"
)

// DeviceFolder is where sysfs describes a GPU. It is empty for one with no PCI address.
func DeviceFolder(root string, gpu spec.Device) string {
	var domain, bus, slot, function int
	if n, _ := fmt.Sscanf(gpu.BusID, "%x:%x:%x.%x", &domain, &bus, &slot, &function); n != 4 {
		return ""
	}
	folder, _ := filepath.EvalSymlinks(filepath.Join(root, fmt.Sprintf("sys/bus/pci/devices/%04x:%02x:%02x.%x", domain, bus, slot, function)))
	return folder
}

// Nearest returns the ports that share the most PCI bridges with a GPU, preferring its NUMA node. Higher nearness means closer.
func Nearest(root string, gpu spec.Device, ports []Port) (nearest []Port, nearness int) {
	folder := DeviceFolder(root, gpu)
	for _, p := range ports {
		near := 2 * sharedDepth(folder, p.device)
		if near > 0 && read(p.device, "numa_node") == read(folder, "numa_node") {
			near++
		}
		if near > nearness {
			nearest = nil
			nearness = near
		}
		if near == nearness {
			nearest = append(nearest, p)
		}
	}
	return nearest, nearness
}

func sharedDepth(a, b string) (depth int) {
	if a == "" || b == "" {
		return 0
	}
	first, second := strings.Split(a, "/"), strings.Split(b, "/")
	for depth < min(len(first), len(second)) && first[depth] == second[depth] {
		depth++
	}
	return depth
}

// Admitted returns the ports that a value of NCCL_IB_HCA lets NCCL use.
func Admitted(ports []Port, hca string) []Port {
	list, exclude := strings.CutPrefix(hca, "^")
	list, exact := strings.CutPrefix(list, "=")
	if list == "" {
		return ports
	}
	return slices.DeleteFunc(slices.Clone(ports), func(p Port) bool {
		listed := slices.ContainsFunc(strings.Split(list, ","), func(entry string) bool {
			adapter, rest, _ := strings.Cut(entry, ":")
			number, _, _ := strings.Cut(rest, ":")
			named := p.Adapter == adapter || !exact && adapter != "" && strings.HasPrefix(p.Adapter, adapter)
			return named && (number == "" || number == p.Number)
		})
		return listed == exclude
	})
}

// Rail is one of a node's network paths, with the GPU that tests it.
type Rail struct {
	// Ports has one port, or all of a GPU's EFA adapters, which NCCL treats as one.
	Ports    []Port
	GPU      int // an index into the GPUs
	Nearness int
}

// Rails returns the ports that NCCL would use, which are those nearest to some GPU, sorted by GPU.
// Equally near GPUs take the active ports in turn.
func Rails(root string, gpus []spec.Device, ports []Port) (rails []Rail) {
	ports = slices.Clone(ports)
	if slices.ContainsFunc(ports, func(p Port) bool { return !p.Virtual() }) { // a container may have only virtual ones
		ports = slices.DeleteFunc(ports, Port.Virtual)
	}
	slices.SortStableFunc(ports, func(a, b Port) int { return strings.Compare(a.device, b.device) })
	candidates := candidatesByPort(root, gpus, ports)
	taken := make([]int, len(gpus))
	for _, p := range ports {
		if len(candidates[p.Name()]) == 0 {
			continue
		}
		rail := slices.MinFunc(candidates[p.Name()], func(a, b Rail) int { return cmp.Or(b.Nearness-a.Nearness, taken[a.GPU]-taken[b.GPU]) })
		if p.Active {
			taken[rail.GPU]++
		}
		group := slices.IndexFunc(rails, func(r Rail) bool { return r.GPU == rail.GPU && r.Ports[0].Active && r.Ports[0].isEFA() })
		if group >= 0 && p.Active && p.isEFA() {
			rails[group].Ports = append(rails[group].Ports, p)
			continue
		}
		rails = append(rails, rail)
	}
	slices.SortStableFunc(rails, func(a, b Rail) int { return a.GPU - b.GPU })
	return rails
}

// candidatesByPort maps each port to the GPUs that it is nearest to. If most GPUs share a PCIe switch with
// an adapter, a GPU that has lost its adapter does not claim a distant one, which may be for storage.
func candidatesByPort(root string, gpus []spec.Device, ports []Port) map[string][]Rail {
	all := map[string][]Rail{}
	beside := map[string][]Rail{}
	gpusBeside := 0
	for i, gpu := range gpus {
		nearest, nearness := Nearest(root, gpu, ports)
		isBeside := len(nearest) > 0 && sharesBridge(DeviceFolder(root, gpu), nearest[0].device)
		if isBeside {
			gpusBeside++
		}
		for _, p := range nearest {
			rail := Rail{Ports: []Port{p}, GPU: i, Nearness: nearness}
			all[p.Name()] = append(all[p.Name()], rail)
			if isBeside {
				beside[p.Name()] = append(beside[p.Name()], rail)
			}
		}
	}
	if 2*gpusBeside > len(gpus) {
		return beside
	}
	return all
}

// sharesBridge reports whether two devices meet below their host bridges, whose folders are named as in "pci0000:00".
func sharesBridge(a, b string) bool {
	shared := strings.Split(a, "/")[:sharedDepth(a, b)]
	return len(shared) > 0 && shared[len(shared)-1] != "devices" && !strings.HasPrefix(shared[len(shared)-1], "pci")
}
