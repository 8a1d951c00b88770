package diagnose

import (
	"errors"
	"strconv"
	"strings"

	"ringside/hardware/nvidia"
	"ringside/spec"
	"ringside/verdict"
	"ringside/verdict/diagnosis"
)

// driver asks NVML about the rank's GPU. Without NVML, it returns zero values.
type driver struct {
	nvml *nvidia.Driver
	gpu  spec.Device
}

func (t *tester) openDriver() driver {
	if t.Job.LocalRank >= len(t.Job.GPUs) {
		return driver{}
	}
	return driver{nvidia.Open(), t.Job.GPUs[t.Job.LocalRank]}
}

func (d driver) close() {
	if d.nvml != nil {
		d.nvml.Close()
	}
}

func (d driver) read() verdict.GPUState {
	if d.nvml == nil {
		return verdict.GPUState{}
	}
	return d.nvml.Read(d.gpu)
}

func (d driver) route(from, to spec.Device) string {
	if d.nvml == nil {
		return ""
	}
	return d.nvml.Route(from, to)
}

func (d driver) moveNear(gpu spec.Device) {
	if d.nvml != nil {
		d.nvml.MoveNear(gpu)
	}
}

// check notes the state of the GPU's links, and fails for anything that calls for its repair.
func (d driver) check(report *diagnosis.GPUReport) error {
	state := d.read()
	report.PCIeWidth = max(report.PCIeWidth, state.PCIeWidth)
	report.NVLinkDomain = state.NVLinkDomain
	if !state.Partial { // otherwise a link that didn't answer would count as down
		report.PCIeMaxWidth = state.PCIeMaxWidth
		report.NVLinksUp = state.NVLinksUp
		report.Switched = state.Switched
	}
	for _, finding := range verdict.GPUFindings(d.gpu, state) {
		if (verdict.Rules{}).For(finding).Drains() {
			return errors.New("the driver says that it" + strings.TrimPrefix(finding.Detail, "GPU "+strconv.Itoa(d.gpu.Index)))
		}
	}
	return nil
}
