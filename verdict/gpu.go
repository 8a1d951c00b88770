package verdict

import (
	"fmt"

	"ringside/formats/runlog"
	"ringside/spec"
)

// GPUState is what the driver says of one GPU at one moment. A field that it does not report is zero.
type GPUState struct {
	// Values has the quantities of telemetry that the GPU gave.
	Values map[string]float64
	Lost   bool
	// Partial says that a query that usually works failed, so a zero here may be wrong.
	Partial bool
	// Throttled words why its clocks are held back, other than by the power cap, which a busy GPU is meant to reach.
	Throttled string
	// HardwareSlowdown says that its clocks are at least halved, for heat or a power brake.
	HardwareSlowdown bool
	// SlowdownCelsius is the temperature at which that begins.
	SlowdownCelsius float64

	RemapPending, RemapFailed bool
	Recovery                  string // such as [RecoveryNone]
	MIG                       bool

	PCIeWidth, PCIeMaxWidth int
	NVLinksUp               int
	// Switched says that it is wired to NVSwitches, and FabricFault words why it has not joined their fabric.
	Switched    bool
	FabricFault string
	// NVLinkDomain is the same on GPUs of different nodes that share NVLink.
	NVLinkDomain string
}

// GPUFinding words something that is wrong with a GPU. what follows its name.
func GPUFinding(gpu spec.Device, code, what, advice string) spec.Finding {
	return spec.Finding{Code: code, Detail: fmt.Sprintf("GPU %d %s", gpu.Index, what), Advice: advice, BusID: gpu.BusID}
}

// GPUFindings gives what a GPU's state shows by itself, with no history and no other GPU to compare it with.
func GPUFindings(gpu spec.Device, s GPUState) (findings []spec.Finding) {
	switch {
	case s.Lost:
		return []spec.Finding{GPUFinding(gpu, spec.CauseGPUFellOffBus, "is gone from the driver", adviceReboot)}
	case len(s.Values) == 0 && s.Recovery == "":
		return []spec.Finding{GPUFinding(gpu, spec.FindingUnreadable, "gives no telemetry, so its health is unknown", "Run nvidia-smi as the worker's user.")}
	}
	if s.RemapFailed {
		findings = append(findings, GPUFinding(gpu, spec.FindingRemapFailed, "could not remap a faulty memory row", "Replace the GPU; a reset does not mend this."))
	}
	if s.RemapPending {
		findings = append(findings, GPUFinding(gpu, spec.FindingRemapPending, "has a memory row that is to be remapped", adviceRemap))
	}
	if s.Recovery != "" && s.Recovery != RecoveryNone {
		finding := GPUFinding(gpu, spec.FindingGPURecovery, fmt.Sprintf("has the recovery action %q", s.Recovery), "")
		finding.Severity, finding.Advice = recoveryAdvice(s.Recovery)
		findings = append(findings, finding)
	}
	if s.MIG {
		findings = append(findings, GPUFinding(gpu, spec.FindingGPUMIG, "is in MIG mode, in which no rank can have all of it",
			fmt.Sprintf("Turn that off with `nvidia-smi -i %d -mig 0`, or leave the GPU out of the worker's CUDA_VISIBLE_DEVICES.", gpu.Index)))
	}
	if s.FabricFault != "" {
		findings = append(findings, GPUFinding(gpu, spec.CauseFabricManagerDown, "has not joined the NVLink fabric: "+s.FabricFault, runlog.FabricManagerAdvice))
	}
	return findings
}

// ECCFinding words a GPU's uncorrectable memory errors. The count is in it, so that one more is a new finding.
func ECCFinding(gpu spec.Device, count int, contained bool) spec.Finding {
	what := "has had " + spec.Count(count, "uncorrectable memory error")
	if contained {
		return GPUFinding(gpu, spec.FindingECCContained, what+", which it contained", adviceRemap)
	}
	finding := GPUFinding(gpu, spec.CauseGPUECC, what, adviceReset)
	// Older workers use this code for contained errors too. Their findings have no severity, and so only drain.
	finding.Severity = spec.SeverityFatal
	return finding
}
