package verdict

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"ringside/formats/kernellog"
	"ringside/spec"
)

const xidPrefix, sxidPrefix = "xid-", "sxid-"

// XidContained is the Xid of a memory error that harmed only one program.
const XidContained = 94

const (
	adviceReset   = "Once the node is drained, reset the GPU or reboot, and then resume it. If this returns, replace the GPU."
	adviceReboot  = "Reboot the node, and then resume it. If this returns, check the GPU's seating, power and cooling."
	adviceProgram = "This is usually the program's fault. Suspect the GPU only if different programs meet it."
	adviceRemap   = "The GPU goes on working. Reset it when it is next idle."
	adviceNVLink  = "Once the node is drained, reset the GPU or reboot, and then resume it. If this returns, have the link's two ends and its cable checked."
	adviceCarryOn = "The link goes on working. If this keeps coming, run `ringside diagnose`."
)

// xids has the meaning and the advice of NVIDIA's catalogue. Xids 144 to 150 and 154 are left out, since their lines say how bad they are.
var xids = map[int]struct {
	meaning, advice string
}{
	13:  {"graphics engine exception", adviceProgram},
	31:  {"memory page fault", adviceProgram},
	43:  {"the GPU stopped processing", adviceProgram},
	45:  {"clean-up after an earlier error or a kill", "Look at the Xid before it, if there is one."},
	46:  {"the GPU timed out", adviceReset},
	48:  {"double-bit ECC error", adviceReset},
	62:  {"a microcontroller halted", adviceReset},
	63:  {"a memory row is to be remapped", adviceRemap},
	64:  {"a memory row could not be remapped", adviceReset},
	74:  {"NVLink error", adviceReset},
	79:  {"the GPU has fallen off the bus", adviceReboot},
	92:  {"many single-bit ECC errors", adviceRemap},
	94:  {"contained memory error", "Only the program on that GPU has to start again; max_restarts does that."},
	95:  {"uncontained memory error", adviceReset},
	109: {"a context switch timed out", adviceReset},
	110: {"security fault", adviceReset},
	119: {"the GPU's system processor timed out", adviceReset},
	120: {"the GPU's system processor failed", adviceReset},
	136: {"an NVLink could not be trained", adviceNVLink},
	140: {"unrecovered ECC error", adviceReset},
	143: {"the GPU could not be initialized", adviceReset},
	155: {"NVLink error raised by software", adviceNVLink},
	156: {"a part of the GPU was retired", adviceReset},
	158: {"fatal timeout", adviceReset},
}

// xidAction is the default action for an Xid.
func xidAction(number int) Action {
	if number == XidContained {
		return ActionRestart
	}
	if _, fatal := kernellog.FatalXids[number]; fatal {
		return ActionFatal
	}
	return ActionNote
}

// xidCause is the code of the cause that an Xid gives a run, or empty if it has none of its own.
func xidCause(number int) string {
	if number == XidContained {
		return spec.CauseGPUECC
	}
	return kernellog.FatalXids[number]
}

// The driver's names for what it asks to be done with a GPU.
const (
	RecoveryNone          = "None"
	RecoveryReset         = "GPU Reset Required"
	RecoveryReboot        = "Node Reboot Required"
	RecoveryDrainP2P      = "Drain P2P"
	RecoveryDrainAndReset = "Drain and Reset"
	RecoveryIMEX          = "Recover IMEX Domain"
)

var recoveries = map[string]struct {
	severity spec.Severity
	advice   string
}{
	RecoveryNone:          {spec.SeverityNonfatal, "The GPU needs no repair now. Resume the node if it was drained for that."},
	RecoveryReset:         {spec.SeverityFatal, adviceReset},
	RecoveryReboot:        {spec.SeverityFatal, "Reboot the node, and then resume it."},
	RecoveryDrainP2P:      {spec.SeverityFatal, "End every program that moves data between the GPUs. Then do what `nvidia-smi -q` gives as the recovery action, and resume the node."},
	RecoveryDrainAndReset: {spec.SeverityDegraded, "Runs may finish. Then reset the GPU, and resume the node."},
	RecoveryIMEX:          {spec.SeverityDegraded, "Restart nvidia-imex on the nodes of this NVLink domain, and resume them."},
}

// recoveryAdvice treats an unknown action as one that lets runs finish.
func recoveryAdvice(action string) (spec.Severity, string) {
	known := recoveries[action]
	return cmp.Or(known.severity, spec.SeverityDegraded), cmp.Or(known.advice, "Do what the driver asks, and resume the node.")
}

// numberIn is the N of a code such as xid-N, and 0 for any other code.
func numberIn(code, prefix string) int {
	digits, is := strings.CutPrefix(code, prefix)
	number, _ := strconv.Atoi(digits)
	if !is || number < 0 || strconv.Itoa(number) != digits {
		return 0
	}
	return number
}

// XidFinding words an event of the kernel's log. where names its device, as in "GPU 3".
func XidFinding(e kernellog.Event, where string) spec.Finding {
	finding := spec.Finding{Code: fmt.Sprint(xidPrefix, e.Number), Detail: fmt.Sprintf("Xid %d on %s", e.Number, where),
		Advice: "Look the number up in NVIDIA's catalogue of Xid errors."}
	if e.Switch {
		finding.Code = fmt.Sprint(sxidPrefix, e.Number)
		finding.Detail = "S" + finding.Detail
	}
	known, listed := xids[e.Number]
	switch {
	case e.Switch && e.Fatal:
		finding.Detail += ": fatal error"
		finding.Severity = spec.SeverityFatal
		finding.Advice = "Reset all GPUs and NVSwitches together or reboot the node, and then resume it. If this returns, have the GPU board checked."
	case e.Nonfatal:
		finding.Detail += ": non-fatal NVLink error"
		finding.Severity = spec.SeverityNonfatal
		finding.Advice = adviceCarryOn
	case e.Recovery != "":
		finding.Detail += fmt.Sprintf(": the driver's recovery action is now %q", e.Recovery)
		finding.Severity, finding.Advice = recoveryAdvice(e.Recovery)
	case listed && e.Fatal && xidAction(e.Number) != ActionFatal:
		finding.Detail += ": " + known.meaning + ", after which the driver asks for a reset"
		finding.Severity = spec.SeverityFatal
		finding.Advice = adviceReset
	case listed:
		finding.Detail += ": " + known.meaning
		finding.Advice = known.advice
	case e.Fatal:
		finding.Detail += ": fatal NVLink error"
		finding.Severity = spec.SeverityFatal
		finding.Advice = adviceNVLink
	}
	return finding
}
