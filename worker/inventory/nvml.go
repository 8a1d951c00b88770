//go:build linux && cgo

package inventory

import (
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"ringside/hardware/nvidia"
	"ringside/spec"
)

func askDriver() (driver, *fault) {
	nvidia.Starting.Lock()
	defer nvidia.Starting.Unlock()
	return ask(nvml.New())
}

// ask gives every GPU or none: with one missing, CUDA would number the rest differently.
func ask(library nvml.Interface) (driver, *fault) {
	// Any call after a failed Init kills the process.
	if result := library.Init(); result != nvml.SUCCESS {
		return driver{}, nvmlFault("start", result)
	}
	defer library.Shutdown() //nolint:errcheck // the answers are already in
	count, result := library.DeviceGetCount()
	if result != nvml.SUCCESS {
		return driver{}, nvmlFault("count the GPUs", result)
	}
	var found driver
	found.version, _ = library.SystemGetDriverVersion() // only a label
	for index := range count {
		device, result := describe(library, index)
		if result != nvml.SUCCESS {
			fault := nvmlFault(fmt.Sprintf("read GPU %d of %d", index, count), result)
			fault.certain = true
			return driver{}, fault
		}
		found.devices = append(found.devices, device)
	}
	return found, nil
}

func describe(library nvml.Interface, index int) (spec.Device, nvml.Return) {
	device := spec.Device{Index: index}
	handle, result := library.DeviceGetHandleByIndex(index)
	if result != nvml.SUCCESS {
		return device, result
	}
	device.Name, result = handle.GetName()
	if result != nvml.SUCCESS {
		return device, result
	}
	device.UUID, result = handle.GetUUID()
	if result != nvml.SUCCESS {
		return device, result
	}
	// A GPU that shares the host's memory answers neither of these, and works.
	if memory, result := handle.GetMemoryInfo(); result == nvml.SUCCESS {
		device.MemoryBytes = int64(memory.Total)
	}
	device.BusID = nvidia.BusID(handle)
	return device, nvml.SUCCESS
}

// nvmlFault has its own text for each result, because go-nvml would get it from the library that just failed.
func nvmlFault(action string, result nvml.Return) *fault {
	code := spec.CauseInvalidDevice
	meaning := fmt.Sprintf("error %d", int32(result))
	advice := "Run nvidia-smi on the node, and look for NVRM lines in its kernel log"
	switch result {
	case nvml.ERROR_LIBRARY_NOT_FOUND:
		code = spec.CauseMissingLibrary
		meaning = "libnvidia-ml.so.1 was not found"
		advice = "Install the NVIDIA driver's libraries; in a container, pass the GPUs in with the utility capability"
	case nvml.ERROR_LIB_RM_VERSION_MISMATCH:
		code = spec.CauseDriverMismatch
		meaning = "the driver and its library are of different versions"
		advice = "Reboot the node, or reload the nvidia kernel modules"
	case nvml.ERROR_DRIVER_NOT_LOADED:
		meaning = "the driver is not loaded"
		advice = "Load the nvidia kernel module"
	case nvml.ERROR_NO_PERMISSION:
		meaning = "permission denied"
		advice = "Let the worker's user open /dev/nvidia*"
	case nvml.ERROR_GPU_IS_LOST:
		meaning = "it has fallen off the bus"
		advice = "Reboot the node"
	}
	return &fault{
		Finding: spec.Finding{Code: code, Detail: "NVML could not " + action + ": " + meaning, Advice: advice + ". Then restart the worker."},
		certain: result == nvml.ERROR_LIB_RM_VERSION_MISMATCH || result == nvml.ERROR_GPU_IS_LOST,
	}
}
