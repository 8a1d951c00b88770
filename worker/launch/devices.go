package launch

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ringside/spec"
	"ringside/wire"
)

// Devices is what the slots are on this node, and nothing for a run on CPUs. Its error is a [*spec.Cause].
func Devices(allocation *wire.Allocation, slots []int, node Node) ([]spec.Device, error) {
	if allocation.Device == spec.DeviceCPU {
		return nil, nil
	}
	var devices []spec.Device
	for _, slot := range slots {
		if slot < 0 || slot >= len(node.Devices) || node.Device != allocation.Device {
			return nil, &spec.Cause{
				Code: spec.CauseInvalidDevice,
				Evidence: fmt.Sprintf("the run was given the %s device in slot %d, but the node now offers %d GPUs, and its slots are %s",
					allocation.Device, slot, len(node.Devices), node.Device),
				Advice: "See what ringside nodes says of the node, and submit the run again.",
			}
		}
		devices = append(devices, node.Devices[slot])
	}
	return devices, nil
}

// devices shows a process all of its run's devices on the node, and a reader none.
func (v Variables) devices(allocation *wire.Allocation, p wire.Process, node Node) error {
	devices, err := Devices(allocation, allocation.Slots, node)
	if err != nil {
		return err
	}
	if p.Role == wire.RoleReader {
		devices = nil
	}
	if node.Device == spec.DeviceAscend { // its runtime takes only an ascending list
		slices.SortFunc(devices, func(a, b spec.Device) int { return a.Index - b.Index })
	}
	indexes := make([]string, len(devices))
	for i, device := range devices {
		indexes[i] = strconv.Itoa(device.Index)
	}
	switch visible := strings.Join(indexes, ","); node.Device {
	case spec.DeviceROCm:
		v["HIP_VISIBLE_DEVICES"] = visible
		if visible == "" {
			v["HIP_VISIBLE_DEVICES"] = "-1" // some releases take an empty list for no limit
		}
	case spec.DeviceAscend:
		v["ASCEND_RT_VISIBLE_DEVICES"] = visible
	case spec.DeviceCUDA:
		v["CUDA_VISIBLE_DEVICES"] = visible
		v["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID" // the order in which NVML numbers them
	default:
		if p.Role == wire.RoleReader {
			v["CUDA_VISIBLE_DEVICES"] = ""
		}
	}
	return nil
}
