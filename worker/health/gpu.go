package health

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"ringside/spec"
	"ringside/worker/inventory"
)

// A GPU is reported as slowed down, and NVML as hung, after this many of their intervals.
const (
	slowedReadings = 12
	hungReadings   = 6
)

// GPUInterval is how often [Monitor.ReadGPUs] is to be called.
func (m *Monitor) GPUInterval() time.Duration { return min(m.Interval, 5*time.Second) }

// gpuState is what NVML last said.
type gpuState struct {
	at       time.Time
	readings map[string]float64
	findings []spec.Finding
	slowed   map[int]int // readings in a row, by slot
	nvlink   growth
}

// ReadGPUs asks NVML about each GPU. It is called on a goroutine that may be lost to a broken driver.
func (m *Monitor) ReadGPUs(read func(spec.Device) inventory.Reading) {
	all := make([]inventory.Reading, len(m.Devices))
	for slot, device := range m.Devices {
		all[slot] = read(device)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	g := &m.gpu
	if g.at, g.readings, g.findings = time.Now(), map[string]float64{}, nil; g.slowed == nil {
		g.slowed = map[int]int{}
	}
	for slot, r := range all {
		index := strconv.Itoa(m.Devices[slot].Index)
		found := func(code, what, advice string) {
			g.findings = append(g.findings, spec.Finding{Code: code, Detail: "GPU " + index + " " + what, Advice: advice, Slot: &slot})
		}
		for name, value := range r.Values {
			g.readings[name+":"+index] = value
		}
		if g.slowed[slot]++; !r.HardwareSlowdown {
			g.slowed[slot] = 0
		}
		switch {
		case r.Lost:
			found(spec.CauseGPUFellOffBus, "is gone from the driver", "Reboot the node, and then resume it. If this returns, check the GPU's seating, power and cooling.")
		case len(r.Values) == 0:
			found(spec.FindingUnreadable, "gives no telemetry, so its health is unknown", "Run nvidia-smi as the worker's user.")
		case r.Values[spec.TelemetryGPUECCErrors] > 0:
			found(spec.CauseGPUECC, "has had uncorrectable memory errors", "Reset the GPU or reboot the node, and then resume it. If this returns, replace the GPU.")
		case g.slowed[slot] >= slowedReadings:
			found(spec.FindingGPUSlowdown, "is held back by its hardware, for heat or power", "Check its cooling and its power supply, and resume the node.")
		}
		if count, known := r.Values[spec.TelemetryGPUNVLinkErrors]; known && g.nvlink.rose(index, count) {
			found(spec.FindingNVLinkErrors, "has rising NVLink error counters", "Run `ringside diagnose`, and `nvidia-smi nvlink -e` on the node.")
		}
	}
}

// sampleGPUs never calls NVML, and leaves out what has grown stale.
func (m *Monitor) sampleGPUs(readings map[string]float64) []spec.Finding {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.gpu.at.IsZero() {
		m.gpu.at = time.Now()
	}
	if limit := max(hungReadings*m.GPUInterval(), 2*time.Second); len(m.Devices) > 0 && time.Since(m.gpu.at) > limit {
		return append(slices.Clone(m.gpu.findings), spec.Finding{Code: spec.FindingNVMLHung, Detail: fmt.Sprintf("the NVIDIA driver has not answered for %v", spec.Duration(limit)),
			Advice: "If nvidia-smi hangs too, reboot the node. Then resume it."})
	}
	maps.Copy(readings, m.gpu.readings)
	return m.gpu.findings
}

// CountGPUs compares the number of GPUs that the driver lists with that at the worker's last start.
func (m *Monitor) CountGPUs(count int) []spec.Finding {
	path := filepath.Join(m.DataDir, "gpu-count")
	text, _ := os.ReadFile(path) // there is none at the first start
	before, _ := strconv.Atoi(string(text))
	if count != before {
		_ = os.WriteFile(path, []byte(strconv.Itoa(count)), 0o600) // a full disk is a finding of its own
	}
	if count >= before {
		return nil
	}
	return []spec.Finding{{Code: spec.FindingGPUMissing, Detail: fmt.Sprintf("the driver lists %s, and listed %d before", spec.Count(count, "GPU"), before),
		Advice: "Look for the GPU in lspci and the kernel log. If it was removed on purpose, restart the worker and resume the node."}}
}
