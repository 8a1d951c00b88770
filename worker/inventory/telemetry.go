//go:build linux && cgo

package inventory

import (
	"encoding/binary"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"ringside/spec"
)

// Count is the number of GPUs that the driver lists, whichever worker they belong to.
func (w *Watch) Count() (int, bool) {
	count, result := w.library.DeviceGetCount()
	return count, result == nvml.SUCCESS
}

// Read measures one GPU.
func (w *Watch) Read(device spec.Device) Reading {
	r := Reading{Values: map[string]float64{}}
	gpu, result := w.library.DeviceGetHandleByIndex(device.Index)
	if result != nvml.SUCCESS {
		r.Lost = result == nvml.ERROR_GPU_IS_LOST || result == nvml.ERROR_INVALID_ARGUMENT
		return r
	}
	add := func(name string, value float64, result nvml.Return) {
		if r.Lost = r.Lost || result == nvml.ERROR_GPU_IS_LOST; result == nvml.SUCCESS {
			r.Values[name] += value
		}
	}
	memory, result := gpu.GetMemoryInfo()
	add(spec.TelemetryGPUMemoryUsed, float64(memory.Used), result)
	if w.has("nvmlDeviceGetUtilizationRates") {
		use, result := gpu.GetUtilizationRates()
		add(spec.TelemetryGPUUse, float64(use.Gpu), result)
	}
	if w.has("nvmlDeviceGetTemperature") {
		degrees, result := gpu.GetTemperature(nvml.TEMPERATURE_GPU)
		add(spec.TelemetryGPUTemperature, float64(degrees), result)
	}
	if w.has("nvmlDeviceGetPowerUsage") {
		milliwatts, result := gpu.GetPowerUsage()
		add(spec.TelemetryGPUPower, float64(milliwatts)/1000, result)
	}
	if w.has("nvmlDeviceGetCurrentClocksThrottleReasons") {
		const hardware = nvml.ClocksThrottleReasonHwSlowdown | nvml.ClocksThrottleReasonHwThermalSlowdown | nvml.ClocksThrottleReasonHwPowerBrakeSlowdown
		reasons, result := gpu.GetCurrentClocksThrottleReasons()
		// The power cap is left out: a busy GPU is meant to reach it.
		add(spec.TelemetryGPUThrottled, float64(min(reasons&(hardware|nvml.ClocksThrottleReasonSwThermalSlowdown), 1)), result)
		r.HardwareSlowdown = result == nvml.SUCCESS && reasons&hardware != 0
	}
	if w.has("nvmlDeviceGetTotalEccErrors") {
		count, result := gpu.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC)
		add(spec.TelemetryGPUECCErrors, float64(count), result)
	}
	if w.has("nvmlDeviceGetFieldValues") {
		fields := []nvml.FieldValue{{FieldId: nvml.FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL}, {FieldId: nvml.FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL},
			{FieldId: nvml.FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL}, {FieldId: nvml.FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL}}
		if gpu.GetFieldValues(fields) == nvml.SUCCESS {
			for _, field := range fields {
				add(spec.TelemetryGPUNVLinkErrors, float64(binary.NativeEndian.Uint64(field.Value[:])), nvml.Return(field.NvmlReturn))
			}
		}
	}
	return r
}
