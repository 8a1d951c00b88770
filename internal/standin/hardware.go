package standin

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

// Hardware is one imitated host: what its stand-ins answer, and the sysfs of its GPUs and adapters.
type Hardware struct {
	t testing.TB
	// Root is for the worker's --host-root.
	Root string
}

// NewHardware makes a healthy host. GPU i shares a PCIe switch with the adapter mlx5_i, if there is one.
func NewHardware(t testing.TB, gpus, adapters int) *Hardware {
	t.Helper()
	h := &Hardware{t: t, Root: t.TempDir()}
	h.write("holders/.keep", "")
	h.write("dev/kmsg", "")
	h.write("proc/uptime", "86400.00 0.00\n")
	h.Set("*", "memory_mib", 32)
	h.Set("*", "adapters", float64(max(adapters, 1)))
	for gpu := range gpus {
		bus := fmt.Sprintf("0000:%02x:00.0", 0x10+gpu)
		h.link(fmt.Sprintf("sys/devices/pci0000:00/switch-%d/%s", gpu, bus), "sys/bus/pci/devices/"+bus)
	}
	for adapter := range adapters {
		h.link(fmt.Sprintf("sys/devices/pci0000:00/switch-%d/adapter-%d", adapter%gpus, adapter), fmt.Sprintf("sys/class/infiniband/mlx5_%d/device", adapter))
		h.SetPort(adapter, "4: ACTIVE", "400 Gb/sec (4X NDR)")
	}
	return h
}

// Env is what a process needs, after [Host], to be on this host.
func (h *Hardware) Env() []string {
	return []string{
		"RINGSIDE_STANDIN_HARDWARE=" + filepath.Join(h.Root, "hardware"),
		"RINGSIDE_STANDIN_HOLDERS=" + filepath.Join(h.Root, "holders"),
		"NCCL_HOSTID=" + h.Root,
	}
}

// Set changes the host, also for processes that run already. The subject is a GPU's number, an adapter's name, or * for all.
//
//	memory_mib, capability    the GPU's size, and its compute capability times ten
//	clock, nvlink_speed       its products' and its NVLinks' speed, as a part of the usual
//	bad_cell                  the offset of a byte in its memory whose lowest bit is stuck
//	tensor_fault              the bits that flip in one element of a 16-bit product
//	copy_fault, crash         1 damages copies to it; 1 kills the process at its next product
//	open_error, peer_access   the error of opening it; 0 denies other GPUs direct access
//	pcie_width, nvlinks_up    of 16 lanes, and of 18 links
//	nvlink_domain             hosts with one number above 0 share NVLink
//	speed                     an adapter's, as a part of the usual
//
// NVML also answers with temperature, throttle, ecc_errors, ecc_corrected, nvlink_errors, pcie_replays,
// remap_pending, remap_failed, recovery, mig, fabric_state and fabric_status. With nvml_error, it fails with that code instead.
func (h *Hardware) Set(subject any, key string, value float64) {
	h.t.Helper()
	h.add("hardware", fmt.Sprintln(subject, key, strconv.FormatFloat(value, 'f', -1, 64)))
}

// Log adds a line to the kernel's log.
func (h *Hardware) Log(line string) {
	h.t.Helper()
	h.add("dev/kmsg", line+"\n")
}

// SetPort sets what sysfs says of an adapter's port.
func (h *Hardware) SetPort(adapter int, state, rate string) {
	h.t.Helper()
	port := fmt.Sprintf("sys/class/infiniband/mlx5_%d/ports/1/", adapter)
	h.write(port+"rate", rate+"\n")
	h.write(port+"state", state+"\n")
}

// SetPortErrors sets how many symbol errors an adapter's port has counted.
func (h *Hardware) SetPortErrors(adapter, count int) {
	h.t.Helper()
	h.write(fmt.Sprintf("sys/class/infiniband/mlx5_%d/ports/1/counters/symbol_error", adapter), fmt.Sprintln(count))
}

// Cut makes the network carry nothing between two hosts, in the communicators that are made from now on.
func (h *Hardware) Cut(other *Hardware) {
	h.t.Helper()
	h.Set(other.Root, "cut", 1)
	other.Set(h.Root, "cut", 1)
}

// HoldsNVML reports whether a process has NVML open, which keeps a GPU from being reset.
func (h *Hardware) HoldsNVML(pid int) bool {
	_, err := os.Stat(filepath.Join(h.Root, "holders", fmt.Sprint("nvml.", pid)))
	return err == nil
}

func (h *Hardware) add(name, text string) {
	h.t.Helper()
	file, err := os.OpenFile(filepath.Join(h.Root, name), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	h.check(err)
	_, err = file.WriteString(text)
	h.check(errors.Join(err, file.Close()))
}

// write replaces a file at once, as sysfs does.
func (h *Hardware) write(name, text string) {
	h.t.Helper()
	path := filepath.Join(h.Root, name)
	h.check(os.MkdirAll(filepath.Dir(path), 0o755))
	h.check(os.WriteFile(path+".new", []byte(text), 0o644))
	h.check(os.Rename(path+".new", path))
}

func (h *Hardware) link(folder, name string) {
	h.t.Helper()
	h.write(folder+"/numa_node", "0\n")
	h.check(os.MkdirAll(filepath.Dir(filepath.Join(h.Root, name)), 0o755))
	h.check(os.Symlink(filepath.Join(h.Root, folder), filepath.Join(h.Root, name)))
}

func (h *Hardware) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}
