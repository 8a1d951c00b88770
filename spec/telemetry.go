package spec

// Telemetry is what a node's worker measured over a stretch of time.
type Telemetry struct {
	Series []TelemetrySeries `json:"series" doc:"By name, then device. What the worker could not read has no series, or a gap."`
}

// TelemetrySeries is one quantity of a node, or of one of its devices.
type TelemetrySeries struct {
	Name   string  `json:"name" doc:"Such as cpu_use, memory_used, gpu_use, gpu_temperature or port_errors."`
	Device string  `json:"device,omitempty" doc:"A GPU's index, or a port such as mlx5_0/1. Empty for the whole node."`
	Unit   string  `json:"unit" enum:"percent,bytes,celsius,watts,count,flag" doc:"A count only grows, until the node restarts. A flag is 0 or 1."`
	Points []Point `json:"points" doc:"Each is [milliseconds since 1970, value]."`
	Breaks []int64 `json:"breaks,omitempty" doc:"The times of the points before which samples are missing, as after an outage. Draw no line to them."`
}

// The quantities of telemetry.
const (
	TelemetryCPUUse          = "cpu_use"
	TelemetryMemoryUsed      = "memory_used"
	TelemetryDiskFree        = "disk_free"
	TelemetryShmFree         = "shm_free"
	TelemetryGPUUse          = "gpu_use"
	TelemetryGPUMemoryUsed   = "gpu_memory_used"
	TelemetryGPUTemperature  = "gpu_temperature"
	TelemetryGPUPower        = "gpu_power"
	TelemetryGPUThrottled    = "gpu_throttled"
	TelemetryGPUECCErrors    = "gpu_ecc_errors"
	TelemetryGPUECCCorrected = "gpu_ecc_corrected"
	TelemetryGPUPCIeReplays  = "gpu_pcie_replays"
	TelemetryGPUNVLinkErrors = "gpu_nvlink_errors"
	TelemetryPortUp          = "port_up"
	TelemetryPortErrors      = "port_errors"
)

// TelemetryUnits has the unit of every quantity.
var TelemetryUnits = map[string]string{
	TelemetryCPUUse: "percent", TelemetryMemoryUsed: "bytes", TelemetryDiskFree: "bytes", TelemetryShmFree: "bytes",
	TelemetryGPUUse: "percent", TelemetryGPUMemoryUsed: "bytes", TelemetryGPUTemperature: "celsius", TelemetryGPUPower: "watts",
	TelemetryGPUThrottled: "flag", TelemetryGPUECCErrors: "count", TelemetryGPUNVLinkErrors: "count",
	TelemetryGPUECCCorrected: "count", TelemetryGPUPCIeReplays: "count",
	TelemetryPortUp: "flag", TelemetryPortErrors: "count",
}
