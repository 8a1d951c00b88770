// Package inventory finds out what a node has to offer: its GPUs or CPU slots,
// its labels, and what is wrong with it.
package inventory

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"ringside/spec"
)

// Options narrows what a node offers. The zero value offers all there is.
type Options struct {
	// GPUs picks by [spec.Device.Index] among those that CUDA_VISIBLE_DEVICES
	// allows. Nil is all of them, and an empty list makes a CPU node.
	GPUs []int
	// Slots is the number of ranks that a CPU node takes. Default: the CPU count.
	Slots int
	// Executable is the program beside which ringside-cuda is sought. Default: this one.
	Executable string
	// Env is the environment in which ringside-cuda is asked for its version. Default: ours.
	Env []string
	// Root is where /sys, /dev and /etc are found. Default: /.
	Root string
}

// Node is what was found.
type Node struct {
	Device  spec.DeviceKind
	Slots   int
	Devices []spec.Device // in slot order
	Labels  map[string]string
	Health  []spec.Finding
}

// Discover looks at this machine. What is wrong with the machine is a finding;
// only options that it cannot meet are an error.
func Discover(ctx context.Context, options Options) (Node, error) {
	return machine{root: cmp.Or(options.Root, "/"), lookupEnv: os.LookupEnv, driver: askDriver}.discover(ctx, options)
}

// machine is where the facts come from.
type machine struct {
	root      string
	lookupEnv func(string) (string, bool)
	driver    func() (driver, *fault)
}

// driver is what NVML says.
type driver struct {
	version string
	devices []spec.Device
}

// fault is why NVML said nothing.
type fault struct {
	spec.Finding
	// certain says that the fault itself shows that there are GPUs.
	certain bool
}

func (m machine) discover(ctx context.Context, options Options) (Node, error) {
	node := Node{Device: spec.DeviceCPU, Slots: cmp.Or(options.Slots, runtime.NumCPU()), Labels: map[string]string{}}
	node.label("instance_type", m.read("sys/devices/virtual/dmi/id/product_name"))

	visible, restricted := m.lookupEnv("CUDA_VISIBLE_DEVICES")
	hidden := restricted && slices.Contains([]string{"", "-1", "NoDevFiles"}, strings.TrimSpace(visible))
	wantsGPUs := options.GPUs == nil || len(options.GPUs) > 0
	if wantsGPUs && !hidden {
		m.findGPUs(&node)
	}
	if restricted && len(node.Devices) > 0 {
		node.restrict("CUDA_VISIBLE_DEVICES", visible)
	}
	if wantsGPUs && node.Device == spec.DeviceCPU {
		m.findOthers(&node)
	}
	if options.GPUs != nil {
		if err := node.pick(options.GPUs); err != nil {
			return Node{}, err
		}
	}
	if node.Device != spec.DeviceCPU {
		node.Slots = len(node.Devices)
	}
	if len(node.Devices) > 0 {
		node.label("gpu_model", node.Devices[0].Name)
	}
	if len(node.Devices) > 0 && node.Device == spec.DeviceCUDA {
		node.checkRankProgram(ctx, options)
	}
	return node, nil
}

// findGPUs makes node a GPU node if there is any sign of one, so that a broken
// driver shows as a finding and never as a CPU node.
func (m machine) findGPUs(node *Node) {
	found, fault := m.driver()
	switch {
	case fault != nil && (fault.certain || m.has("dev/nvidia*")):
		node.Health = append(node.Health, fault.Finding)
	case len(found.devices) > 0:
		node.Devices = found.devices
		node.label("driver_version", found.version)
	case m.has("dev/nvidia[0-9]*"):
		node.Health = append(node.Health, spec.Finding{
			Code: spec.CauseInvalidDevice, Detail: "the machine has NVIDIA devices, but the driver lists no GPU",
			Advice: "Run nvidia-smi as the worker's user, look for NVRM lines in the kernel log, and then restart the worker.",
		})
	default:
		return
	}
	node.Device = spec.DeviceCUDA
}

// findOthers looks for the accelerators that only commands can use.
func (m machine) findOthers(node *Node) {
	kinds := []struct {
		device   spec.DeviceKind
		variable string
		find     func() []spec.Device
	}{
		{spec.DeviceROCm, "HIP_VISIBLE_DEVICES", m.rocmDevices},
		{spec.DeviceAscend, "ASCEND_RT_VISIBLE_DEVICES", m.ascendDevices},
	}
	for _, kind := range kinds {
		visible, restricted := m.lookupEnv(kind.variable)
		if restricted && (visible == "" || visible == "-1") {
			continue
		}
		node.Devices = kind.find()
		if len(node.Devices) == 0 {
			continue
		}
		node.Device = kind.device
		if restricted {
			node.restrict(kind.variable, visible)
		}
		return
	}
}

func (m machine) has(pattern string) bool {
	matches, _ := filepath.Glob(filepath.Join(m.root, pattern))
	return len(matches) > 0
}

func (n *Node) label(name, value string) {
	value = strings.TrimSpace(value)
	if value != "" {
		n.Labels[name] = value
	}
}

// restrict keeps the GPUs that a variable such as CUDA_VISIBLE_DEVICES names, by index or
// by the start of a UUID. Like CUDA, it stops at the first entry that names none.
func (n *Node) restrict(variable, visible string) {
	all := n.Devices
	n.Devices = nil
	for entry := range strings.SplitSeq(strings.TrimRight(visible, ", "), ",") {
		entry = strings.TrimSpace(entry)
		named := slices.DeleteFunc(slices.Clone(all), func(d spec.Device) bool {
			return entry != strconv.Itoa(d.Index) && (!strings.HasPrefix(entry, "GPU-") || !strings.HasPrefix(d.UUID, entry))
		})
		if len(named) != 1 || slices.Contains(n.Devices, named[0]) {
			n.Health = append(n.Health, spec.Finding{
				Code: spec.CauseInvalidDevice,
				Detail: fmt.Sprintf("%s=%s is read only up to %q, which does not name one more of the %d GPUs",
					variable, visible, entry, len(all)),
				Advice: "List each GPU once, by its index or its UUID, and restart the worker.",
			})
			return
		}
		n.Devices = append(n.Devices, named[0])
	}
}

func (n *Node) pick(indexes []int) error {
	left := slices.Clone(n.Devices)
	n.Devices = nil
	for _, index := range indexes {
		i := slices.IndexFunc(left, func(d spec.Device) bool { return d.Index == index })
		if i < 0 {
			return fmt.Errorf("GPU %d is named twice, hidden by CUDA_VISIBLE_DEVICES, or not on this machine", index)
		}
		n.Devices = append(n.Devices, left[i])
		left = slices.Delete(left, i, i+1)
	}
	return nil
}
