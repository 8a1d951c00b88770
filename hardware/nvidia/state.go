//go:build linux && cgo

package nvidia

import (
	"encoding/binary"
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"ringside/spec"
	"ringside/verdict"
)

// reading gathers one GPU's state.
type reading struct {
	*Driver
	gpu   nvml.Device
	state verdict.GPUState
}

// Read measures one GPU.
func (d *Driver) Read(device spec.Device) verdict.GPUState {
	gpu, found := d.handle(device)
	if !found {
		_, result := d.library.DeviceGetCount()
		return verdict.GPUState{Lost: result == nvml.SUCCESS}
	}
	r := &reading{Driver: d, gpu: gpu, state: verdict.GPUState{Values: map[string]float64{}}}
	r.recovery()
	r.load()
	r.throttling()
	r.memory()
	r.pcie()
	r.nvlinks()
	r.fabric()
	return r.state
}

// ok reports whether a call succeeded, and records what a failure says about the GPU.
func (r *reading) ok(result nvml.Return) bool {
	switch result {
	case nvml.SUCCESS:
		return true
	case nvml.ERROR_NOT_SUPPORTED, nvml.ERROR_INVALID_ARGUMENT, nvml.ERROR_NO_PERMISSION, nvml.ERROR_FUNCTION_NOT_FOUND: // this GPU never supports the call
	case nvml.ERROR_GPU_IS_LOST:
		r.state.Lost = true
	case nvml.ERROR_RESET_REQUIRED:
		r.state.Recovery = verdict.RecoveryReset
		r.state.Partial = true
	default:
		r.state.Partial = true
	}
	return false
}

// add adds to a telemetry value, unless the call that read it failed.
func (r *reading) add(name string, value float64, result nvml.Return) {
	if r.ok(result) {
		r.state.Values[name] += value
	}
}

func (r *reading) load() {
	if r.has("nvmlDeviceGetUtilizationRates") {
		use, result := r.gpu.GetUtilizationRates()
		r.add(spec.TelemetryGPUUse, float64(use.Gpu), result)
	}
	if r.has("nvmlDeviceGetTemperature") {
		celsius, result := r.gpu.GetTemperature(nvml.TEMPERATURE_GPU)
		r.add(spec.TelemetryGPUTemperature, float64(celsius), result)
	}
	if r.has("nvmlDeviceGetPowerUsage") {
		milliwatts, result := r.gpu.GetPowerUsage()
		r.add(spec.TelemetryGPUPower, float64(milliwatts)/1000, result)
	}
}

func (r *reading) throttling() {
	if r.has("nvmlDeviceGetTemperatureThreshold") {
		if celsius, result := r.gpu.GetTemperatureThreshold(nvml.TEMPERATURE_THRESHOLD_SLOWDOWN); result == nvml.SUCCESS {
			r.state.SlowdownCelsius = float64(celsius)
		}
	}
	if !r.has("nvmlDeviceGetCurrentClocksThrottleReasons") {
		return
	}
	const (
		hardware = nvml.ClocksThrottleReasonHwSlowdown | nvml.ClocksThrottleReasonHwThermalSlowdown | nvml.ClocksThrottleReasonHwPowerBrakeSlowdown
		heat     = nvml.ClocksThrottleReasonHwThermalSlowdown | nvml.ClocksThrottleReasonSwThermalSlowdown
	)
	reasons, result := r.gpu.GetCurrentClocksThrottleReasons()
	r.add(spec.TelemetryGPUThrottled, float64(min(reasons&(hardware|heat), 1)), result)
	if result != nvml.SUCCESS {
		return
	}
	r.state.HardwareSlowdown = reasons&hardware != 0
	switch {
	case reasons&heat != 0:
		r.state.Throttled = "heat"
	case reasons&nvml.ClocksThrottleReasonHwPowerBrakeSlowdown != 0:
		r.state.Throttled = "the power supply's brake"
	case reasons&hardware != 0:
		r.state.Throttled = "a hardware slowdown"
	}
}

func (r *reading) memory() {
	memory, result := r.gpu.GetMemoryInfo()
	r.add(spec.TelemetryGPUMemoryUsed, float64(memory.Used), result)
	if r.has("nvmlDeviceGetTotalEccErrors") {
		count, result := r.gpu.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC)
		r.add(spec.TelemetryGPUECCErrors, float64(count), result)
		count, result = r.gpu.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_CORRECTED, nvml.VOLATILE_ECC)
		r.add(spec.TelemetryGPUECCCorrected, float64(count), result)
	}
	if r.has("nvmlDeviceGetRemappedRows") {
		if _, _, pending, failed, result := r.gpu.GetRemappedRows(); r.ok(result) {
			r.state.RemapPending = pending
			r.state.RemapFailed = failed
		}
	}
	if r.has("nvmlDeviceGetMigMode") {
		mode, _, result := r.gpu.GetMigMode()
		r.state.MIG = r.ok(result) && mode == nvml.DEVICE_MIG_ENABLE
	}
}

// recoveryActions is in the order of nvmlDeviceGpuRecoveryAction_t.
var recoveryActions = []string{verdict.RecoveryNone, verdict.RecoveryReset, verdict.RecoveryReboot,
	verdict.RecoveryDrainP2P, verdict.RecoveryDrainAndReset, verdict.RecoveryIMEX}

func (r *reading) recovery() {
	for _, action := range r.fields([]nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}) {
		r.state.Recovery = fmt.Sprint("number ", action)
		if action < uint64(len(recoveryActions)) {
			r.state.Recovery = recoveryActions[action]
		}
	}
}

// fields returns the values of the fields that the GPU supports.
func (r *reading) fields(fields []nvml.FieldValue) (values []uint64) {
	if len(fields) == 0 || !r.has("nvmlDeviceGetFieldValues") || !r.ok(r.gpu.GetFieldValues(fields)) {
		return nil
	}
	for _, field := range fields {
		if !r.ok(nvml.Return(field.NvmlReturn)) {
			continue
		}
		switch nvml.ValueType(field.ValueType) {
		case nvml.VALUE_TYPE_UNSIGNED_INT, nvml.VALUE_TYPE_SIGNED_INT:
			values = append(values, uint64(binary.NativeEndian.Uint32(field.Value[:])))
		default:
			values = append(values, binary.NativeEndian.Uint64(field.Value[:]))
		}
	}
	return values
}

func (r *reading) pcie() {
	if r.has("nvmlDeviceGetCurrPcieLinkWidth") && r.has("nvmlDeviceGetMaxPcieLinkWidth") {
		width, result := r.gpu.GetCurrPcieLinkWidth()
		widest, widestResult := r.gpu.GetMaxPcieLinkWidth()
		if result == nvml.SUCCESS && widestResult == nvml.SUCCESS {
			r.state.PCIeWidth = width
			r.state.PCIeMaxWidth = widest
		}
	}
	if r.has("nvmlDeviceGetPcieReplayCounter") {
		count, result := r.gpu.GetPcieReplayCounter()
		r.add(spec.TelemetryGPUPCIeReplays, float64(count), result)
	}
}

// Up to Hopper, link errors are counters; from Blackwell on, they are fields. The fields that total all links are always zero from Hopper on.
var (
	nvlinkErrorCounters = []nvml.NvLinkErrorCounter{nvml.NVLINK_ERROR_DL_REPLAY, nvml.NVLINK_ERROR_DL_RECOVERY, nvml.NVLINK_ERROR_DL_CRC_FLIT}
	nvlinkErrorFields   = []uint32{
		nvml.FI_DEV_NVLINK_COUNT_MALFORMED_PACKET_ERRORS, nvml.FI_DEV_NVLINK_COUNT_RCV_ERRORS, nvml.FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS,
		nvml.FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS, nvml.FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS,
	}
)

func (r *reading) nvlinks() {
	if !r.has("nvmlDeviceGetNvLinkState") || !r.has("nvmlDeviceGetNvLinkErrorCounter") {
		return
	}
	var fields []nvml.FieldValue
	for link := range nvml.NVLINK_MAX_LINKS {
		state, result := r.gpu.GetNvLinkState(link)
		if !r.ok(result) {
			continue
		}
		if state != nvml.FEATURE_DISABLED {
			r.state.NVLinksUp++
			r.state.Switched = r.state.Switched || r.endsAtSwitch(link)
		}
		for _, counter := range nvlinkErrorCounters {
			count, result := r.gpu.GetNvLinkErrorCounter(link, counter)
			r.add(spec.TelemetryGPUNVLinkErrors, float64(count), result)
		}
		for _, id := range nvlinkErrorFields {
			fields = append(fields, nvml.FieldValue{FieldId: id, ScopeId: uint32(link)})
		}
	}
	for _, count := range r.fields(fields) {
		r.add(spec.TelemetryGPUNVLinkErrors, float64(count), nvml.SUCCESS)
	}
}

func (r *reading) endsAtSwitch(link int) bool {
	if !r.has("nvmlDeviceGetNvLinkRemoteDeviceType") {
		return false
	}
	end, result := r.gpu.GetNvLinkRemoteDeviceType(link)
	return result == nvml.SUCCESS && end == nvml.NVLINK_DEVICE_TYPE_SWITCH
}

func (r *reading) fabric() {
	if !r.has("nvmlDeviceGetGpuFabricInfo") {
		return
	}
	info, result := r.gpu.GetGpuFabricInfo()
	if !r.ok(result) || info.State == nvml.GPU_FABRIC_STATE_NOT_SUPPORTED {
		return
	}
	r.state.Switched = true
	switch {
	case info.State != nvml.GPU_FABRIC_STATE_COMPLETED:
		r.state.FabricFault = "the fabric manager has not registered it"
	case nvml.Return(info.Status) != nvml.SUCCESS:
		r.state.FabricFault = fmt.Sprint("its registration failed with NVML's error ", info.Status)
	case info.ClusterUuid != [16]uint8{}:
		r.state.NVLinkDomain = fmt.Sprintf("%x.%d", info.ClusterUuid, info.CliqueId)
	}
}
