//go:build linux && cgo

package nvidia

import (
	"fmt"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"ringside/spec"
)

// Starting guards go-nvml's package variables, which Init and Shutdown write.
var Starting sync.Mutex

// Driver holds NVML open, which prevents a GPU reset. It is for use by one goroutine.
type Driver struct {
	library nvml.Interface
	handles map[string]nvml.Device // by UUID
}

// Open starts NVML. It returns nil if that fails.
func Open() *Driver {
	Starting.Lock()
	defer Starting.Unlock()
	library := nvml.New()
	if library.Init() != nvml.SUCCESS {
		return nil
	}
	return &Driver{library: library, handles: map[string]nvml.Device{}}
}

// Close shuts NVML down.
func (d *Driver) Close() {
	Starting.Lock()
	defer Starting.Unlock()
	_ = d.library.Shutdown() // the library is not used again
}

// has reports whether NVML has a function. Calling one that it lacks kills the process.
func (d *Driver) has(function string) bool {
	return d.library.Extensions().LookupSymbol(function) == nil
}

// handle finds a GPU by its UUID, since the indexes shift when one is gone. NVML's own search by UUID fails if any GPU is lost.
func (d *Driver) handle(device spec.Device) (nvml.Device, bool) {
	if gpu, known := d.handles[device.UUID]; known {
		return gpu, true
	}
	count, _ := d.library.DeviceGetCount() // with no count, none is found
	for index := range count {
		gpu, result := d.library.DeviceGetHandleByIndex(index)
		if result != nvml.SUCCESS {
			continue
		}
		if uuid, result := gpu.GetUUID(); result == nvml.SUCCESS {
			d.handles[uuid] = gpu
		}
	}
	gpu, found := d.handles[device.UUID]
	return gpu, found
}

// Processes returns the pids of a GPU's compute processes, or none if the driver cannot tell.
func (d *Driver) Processes(device spec.Device) (pids []int) {
	gpu, found := d.handle(device)
	if !found || !d.has("nvmlDeviceGetComputeRunningProcesses_v3") {
		return nil
	}
	processes, _ := gpu.GetComputeRunningProcesses()
	for _, p := range processes {
		pids = append(pids, int(p.Pid))
	}
	return pids
}

// BusIDs returns the address of each GPU that the driver lists, whichever worker it belongs to. It is empty for a GPU that does not answer.
func (d *Driver) BusIDs() (ids []string, known bool) {
	count, result := d.library.DeviceGetCount()
	if result != nvml.SUCCESS {
		return nil, false
	}
	ids = make([]string, count)
	for index := range ids {
		if gpu, result := d.library.DeviceGetHandleByIndex(index); result == nvml.SUCCESS {
			ids[index] = BusID(gpu)
		}
	}
	return ids, true
}

// BusID is a GPU's PCI address, or empty.
func BusID(gpu nvml.Device) (id string) {
	pci, result := gpu.GetPciInfo()
	if result != nvml.SUCCESS {
		return ""
	}
	for i := 0; i < len(pci.BusId) && pci.BusId[i] != 0; i++ {
		id += string(rune(pci.BusId[i]))
	}
	return id
}

// Route describes how two GPUs are connected: by how many NVLinks, or through which PCIe level. Equally wired pairs have equal routes.
func (d *Driver) Route(from, to spec.Device) string {
	a, foundA := d.handle(from)
	b, foundB := d.handle(to)
	if !foundA || !foundB || !d.has("nvmlDeviceGetP2PStatus") || !d.has("nvmlDeviceGetTopologyCommonAncestor") {
		return ""
	}
	if status, result := a.GetP2PStatus(b, nvml.P2P_CAPS_INDEX_NVLINK); result == nvml.SUCCESS && status == nvml.P2P_STATUS_OK {
		return fmt.Sprint("NVLink ", d.linksBetween(a, b))
	}
	level, _ := a.GetTopologyCommonAncestor(b) // if it is unknown, all pairs are taken to be alike
	return fmt.Sprint("PCIe ", int(level))
}

// linksBetween counts the NVLinks that run straight from one GPU to another. Through a switch there are none.
func (d *Driver) linksBetween(a, b nvml.Device) (count int) {
	end, result := b.GetPciInfo()
	if result != nvml.SUCCESS || !d.has("nvmlDeviceGetNvLinkRemotePciInfo_v2") {
		return 0
	}
	for link := range nvml.NVLINK_MAX_LINKS {
		remote, result := a.GetNvLinkRemotePciInfo(link)
		if result == nvml.SUCCESS && remote.Domain == end.Domain && remote.Bus == end.Bus && remote.Device == end.Device {
			count++
		}
	}
	return count
}

// MoveNear pins the calling thread to the CPUs nearest a GPU, so that its later allocations are on the same NUMA node.
func (d *Driver) MoveNear(device spec.Device) {
	if gpu, found := d.handle(device); found && d.has("nvmlDeviceSetCpuAffinity") {
		_ = gpu.SetCpuAffinity() // a container may not have those CPUs
	}
}
