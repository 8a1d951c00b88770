package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ringside/spec"
)

// Action is what a node's finding leads to.
type Action string

// The actions.
const (
	ActionNote     Action = "note"     // only show it
	ActionWithhold Action = "withhold" // offer its GPU to no new run
	ActionRestart  Action = "restart"  // end the attempts on its GPU, and keep the node
	ActionDrain    Action = "drain"    // drain the node, and let its runs finish
	ActionFatal    Action = "fatal"    // withhold its GPU, end the attempts on that, and drain the node
)

// Drains reports whether the action drains the node.
func (a Action) Drains() bool { return a == ActionDrain || a == ActionFatal }

// EndsAttempts reports whether the action ends the attempts on the GPU.
func (a Action) EndsAttempts() bool { return a == ActionRestart || a == ActionFatal }

// Withholds reports whether the action keeps new runs off the GPU, whatever the breaker says.
func (a Action) Withholds() bool { return a == ActionWithhold || a == ActionFatal }

// Rules has an operator's actions by the code of a finding. They override the defaults.
type Rules map[string]Action

var defaultRules = Rules{
	spec.CauseGPUFellOffBus: ActionFatal,
	spec.FindingGPURecovery: ActionFatal,
	spec.FindingRemapFailed: ActionFatal,

	spec.CauseGPUECC:        ActionDrain,
	spec.FindingCheckScript: ActionDrain,
	spec.FindingDiskFull:    ActionDrain,
	spec.FindingGPUMissing:  ActionDrain,
	spec.FindingGPUSlowdown: ActionDrain,
	spec.FindingNVLinkDown:  ActionDrain,
	spec.FindingNVMLHung:    ActionDrain,
	spec.FindingPortDown:    ActionDrain,
	spec.FindingPortSlow:    ActionDrain,

	spec.CauseFabricManagerDown: ActionWithhold,
	spec.FindingGPUMIG:          ActionWithhold,

	spec.CauseDriverMismatch:   ActionNote,
	spec.CauseInvalidDevice:    ActionNote,
	spec.CauseMissingLibrary:   ActionNote,
	spec.CauseRDMAMemlock:      ActionNote,
	spec.FindingECCContained:   ActionNote,
	spec.FindingForeignProcess: ActionNote,
	spec.FindingNVLinkErrors:   ActionNote,
	spec.FindingPCIeNarrow:     ActionNote,
	spec.FindingPortErrors:     ActionNote,
	spec.FindingRemapPending:   ActionNote,
	spec.FindingUnreadable:     ActionNote,
}

var severityActions = map[spec.Severity]Action{
	spec.SeverityFatal:    ActionFatal,
	spec.SeverityDegraded: ActionDrain,
	spec.SeverityNonfatal: ActionNote,
}

// For is the action for a finding: the operator's, or else what the driver says of it, or else the default for its code.
func (r Rules) For(f spec.Finding) Action {
	return cmp.Or(r[f.Code], severityActions[f.Severity], defaultRules[f.Code], xidAction(numberIn(f.Code, xidPrefix)))
}

// Add reads a rule such as xid-94=drain.
func (r Rules) Add(rule string) error {
	code, action, _ := strings.Cut(rule, "=")
	if defaultRules[code] == "" && numberIn(code, xidPrefix) == 0 && numberIn(code, sxidPrefix) == 0 {
		return fmt.Errorf("%q is not a finding's code; use one such as xid-94, port-down or check-script", code)
	}
	if !slices.Contains([]Action{ActionNote, ActionWithhold, ActionRestart, ActionDrain, ActionFatal}, Action(action)) {
		return fmt.Errorf("write %s=ACTION, where the action is note, withhold, restart, drain or fatal", code)
	}
	r[code] = Action(action)
	return nil
}

// MayDrain is the circuit breaker. It reports whether one more node may be drained automatically. Half
// of the nodes, rounded down, and at least one, always stay in service.
func MayDrain(nodes, drained int) bool { return nodes-drained-1 >= max(nodes/2, 1) }

// CauseOfFinding is the cause of an attempt that a finding ends.
func CauseOfFinding(code string) string {
	switch code {
	case spec.CauseGPUFellOffBus, spec.CauseGPUECC:
		return code
	case spec.FindingRemapFailed:
		return spec.CauseGPUECC
	}
	return cmp.Or(xidCause(numberIn(code, xidPrefix)), spec.CauseBadNode)
}

// BlamesHardware reports whether a cause shows that its node cannot run anything on a GPU.
func BlamesHardware(cause *spec.Cause) bool {
	return cause.Node != "" && slices.Contains([]string{spec.CauseGPUECC, spec.CauseGPUFellOffBus, spec.CauseGPUNVLink, spec.CauseDriverMismatch,
		spec.CauseFabricManagerDown, spec.CauseInvalidDevice, spec.CauseBadNode}, cause.Code)
}

// FaultWithholds reports whether a fault keeps new runs off one of a node's slots.
// It withholds its own GPU or, if the node lists no such GPU, all of them.
func FaultWithholds(fault spec.Finding, devices []spec.Device, slot int) bool {
	own := slices.IndexFunc(devices, func(d spec.Device) bool { return fault.BusID != "" && d.BusID == fault.BusID })
	return own < 0 || own == slot
}
