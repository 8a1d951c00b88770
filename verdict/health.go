package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ringside/spec"
)

// Action is what a node's finding leads to.
type Action string

// The actions.
const (
	ActionNote    Action = "note"    // only show it
	ActionRestart Action = "restart" // end the attempts on its GPU, and keep the node
	ActionDrain   Action = "drain"   // drain the node, and let its runs finish
	ActionFatal   Action = "fatal"   // drain the node, and end the attempts on its GPU
)

// Drains reports whether the action drains the node.
func (a Action) Drains() bool { return a == ActionDrain || a == ActionFatal }

// EndsAttempts reports whether the action ends the attempts on the GPU.
func (a Action) EndsAttempts() bool { return a == ActionRestart || a == ActionFatal }

// Rules has an operator's actions by the code of a finding. They override the defaults.
type Rules map[string]Action

var defaultRules = Rules{
	spec.CauseGPUFellOffBus: ActionFatal, spec.CauseGPUECC: ActionDrain, spec.FindingGPUMissing: ActionDrain, spec.FindingGPUSlowdown: ActionDrain,
	spec.FindingNVMLHung: ActionDrain, spec.FindingPortDown: ActionDrain, spec.FindingDiskFull: ActionDrain, spec.FindingCheckScript: ActionDrain,
	spec.FindingNVLinkErrors: ActionNote, spec.FindingPortErrors: ActionNote, spec.FindingUnreadable: ActionNote, spec.FindingForeignProcess: ActionNote,
	spec.CauseDriverMismatch: ActionNote, spec.CauseInvalidDevice: ActionNote, spec.CauseMissingLibrary: ActionNote,
}

// For is the action for a finding.
func (r Rules) For(code string) Action {
	if number, is := xidNumber(code); is {
		return cmp.Or(r[code], xids[number].action, ActionNote)
	}
	return cmp.Or(r[code], defaultRules[code], ActionNote)
}

// Add reads a rule such as xid-94=drain.
func (r Rules) Add(rule string) error {
	code, action, _ := strings.Cut(rule, "=")
	if _, xid := xidNumber(code); !xid && defaultRules[code] == "" {
		return fmt.Errorf("%q is not a finding's code; use one such as xid-94, port-down or check-script", code)
	}
	if !slices.Contains([]Action{ActionNote, ActionRestart, ActionDrain, ActionFatal}, Action(action)) {
		return fmt.Errorf("write %s=ACTION, where the action is note, restart, drain or fatal", code)
	}
	r[code] = Action(action)
	return nil
}

// MayDrain is the breaker: whether one more node may be drained automatically. Half
// of the nodes, rounded down, and at least one, always stay in service.
func MayDrain(nodes, drained int) bool { return nodes-drained-1 >= max(nodes/2, 1) }

const (
	adviceReset   = "Reset the GPU or reboot the node, and then resume it. If this returns, replace the GPU."
	adviceProgram = "This is usually the program's fault. Suspect the GPU only if different programs meet it."
	adviceRemap   = "The GPU goes on working. Reset it when it is next idle."
)

var xids = map[int]struct {
	action                 Action
	cause, meaning, advice string
}{
	13:  {ActionNote, "", "graphics engine exception", adviceProgram},
	31:  {ActionNote, "", "memory page fault", adviceProgram},
	43:  {ActionNote, "", "the GPU stopped processing", adviceProgram},
	45:  {ActionNote, "", "clean-up after an earlier error or a kill", "Look at the Xid before it, if there is one."},
	48:  {ActionFatal, spec.CauseGPUECC, "double-bit ECC error", adviceReset},
	63:  {ActionNote, "", "a memory row is to be remapped", adviceRemap},
	64:  {ActionFatal, spec.CauseGPUECC, "a memory row could not be remapped", adviceReset},
	74:  {ActionFatal, "", "NVLink error", adviceReset},
	79:  {ActionFatal, spec.CauseGPUFellOffBus, "the GPU has fallen off the bus", "Reboot the node, and then resume it. If this returns, check the GPU's seating, power and cooling."},
	92:  {ActionNote, "", "many single-bit ECC errors", adviceRemap},
	94:  {ActionRestart, spec.CauseGPUECC, "contained memory error", "Only the program on that GPU has to start again; max_restarts does that."},
	95:  {ActionFatal, spec.CauseGPUECC, "uncontained memory error", adviceReset},
	119: {ActionFatal, "", "the GPU's system processor timed out", adviceReset},
	120: {ActionFatal, "", "the GPU's system processor failed", adviceReset},
	140: {ActionFatal, spec.CauseGPUECC, "unrecovered ECC error", adviceReset},
}

func xidNumber(code string) (int, bool) {
	digits, is := strings.CutPrefix(code, "xid-")
	number, _ := strconv.Atoi(digits)
	return number, is && number > 0 && strconv.Itoa(number) == digits
}

// XidFinding words an Xid event of a GPU, which is named as in "GPU 3".
func XidFinding(number int, gpu string) spec.Finding {
	finding := spec.Finding{Code: fmt.Sprint("xid-", number), Detail: fmt.Sprintf("Xid %d on %s", number, gpu), Advice: "Look the number up in NVIDIA's catalogue of Xid errors."}
	if known, is := xids[number]; is {
		finding.Detail, finding.Advice = finding.Detail+": "+known.meaning, known.advice
	}
	return finding
}

// CauseOfFinding is the cause of an attempt that a finding ends.
func CauseOfFinding(code string) string {
	number, _ := xidNumber(code)
	if code == spec.CauseGPUFellOffBus || code == spec.CauseGPUECC {
		return code
	}
	return cmp.Or(xids[number].cause, spec.CauseBadNode)
}

// BlamesHardware reports whether a cause shows that its node cannot run anything on a GPU.
func BlamesHardware(cause *spec.Cause) bool {
	return cause.Node != "" && slices.Contains([]string{spec.CauseGPUECC, spec.CauseGPUFellOffBus, spec.CauseDriverMismatch,
		spec.CauseFabricManagerDown, spec.CauseInvalidDevice}, cause.Code)
}
