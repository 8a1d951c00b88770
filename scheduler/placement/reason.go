package placement

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"ringside/spec"
)

// wordings has each standing for one node and for several, and whether an example helps.
var wordings = [standings]struct {
	one, several string
	example      bool
}{
	fits:            {"fits", "fit", false},
	busy:            {"is busy", "are busy", false},
	coresBusy:       {"has too few free cores", "have too few free cores", true},
	memoryBusy:      {"has too little free memory", "have too little free memory", true},
	keptForRestart:  {"is kept for a run that restarts", "are kept for runs that restart", true},
	heldBack:        {"is held for an earlier run", "are held for earlier runs", false},
	withholding:     {"withholds slots", "withhold slots", true},
	drained:         {"is drained", "are drained", true},
	disconnected:    {"is not connected", "are not connected", true},
	lost:            {"is lost", "are lost", true},
	tooSmall:        {"has too few slots", "have too few slots", true},
	tooFewCores:     {"has too few cores", "have too few cores", true},
	tooLittleMemory: {"has too little memory", "have too little memory", true},
	tooOld:          {"has a worker too old for cpus and memory", "have workers too old for cpus and memory", true},
	lacksRevision:   {"has a worker too old for this kind of run", "have workers too old for this kind of run", true},
	lacksApptainer:  {"cannot run images, for want of Apptainer or a newer worker", "cannot run images, for want of Apptainer or a newer worker", true},
	lacksDevice:     {"lacks a device of host_devices", "lack a device of host_devices", true},
	otherDevice:     {"has no such device", "have no such device", false},
	notChosen:       {"has no such device (set device: cpu to use it)", "have no such device (set device: cpu to use them)", false},
	unlabelled:      {"does not match the selector", "do not match the selector", false},
	excluded:        {"is excluded", "are excluded", true},
	unknown:         {"has never joined", "have never joined", true},
}

// explainSoon says that the request waits only for runs that are ending.
func (s *survey) explainSoon() string { return s.wanted() + "the runs in its way are stopping" }

func (s *survey) wanted() string {
	wants := s.request.Spec
	unit := map[spec.DeviceKind]string{spec.DeviceCPU: "slot", spec.DeviceCUDA: "GPU", spec.DeviceROCm: "ROCm GPU", spec.DeviceAscend: "Ascend NPU"}[s.device]
	slotless := len(s.all) > 0 && !slices.ContainsFunc(s.all, func(n candidate) bool { return n.need > 0 })
	ranks := wants.RanksPerNode
	readers := wants.ReadersPerNode
	scope := ""
	if len(wants.HostSlots) > 0 {
		ranks = wants.Ranks()
		readers *= wants.Nodes
		scope = " in all"
	}
	need := wants.Stated(ranks + readers)
	var parts []string
	if slotless {
		parts = append(parts, spec.Count(max(need.CPUs, ranks+readers), "spare core"))
	} else {
		parts = append(parts, spec.Count(ranks, "free "+unit))
	}
	if need.CPUs > 0 && !slotless {
		parts = append(parts, spec.Count(need.CPUs, "core"))
	}
	if need.Memory > 0 {
		parts = append(parts, need.Memory.String()+" of memory")
	}
	return fmt.Sprintf("waiting for %s with %s%s: ", spec.Count(wants.Nodes, "node"), english.WordSeries(parts, "and"), scope)
}

// explain says why the request waits, as in "waiting for 4 nodes with 8 free
// GPUs: 2 fit, 1 is busy, 1 is drained (node-7: Xid 79)".
func (s *survey) explain() string {
	if s.request.NotBefore.After(s.now) {
		return "" // the reason for its restart stands
	}
	var parts []string
	possible := 0
	for i, nodes := range s.nodes {
		if len(nodes) == 0 {
			continue
		}
		words := wordings[i]
		part := fmt.Sprintf("%d %s", len(nodes), words.several)
		if len(nodes) == 1 {
			part = "1 " + words.one
		}
		if words.example {
			part += " (" + nodes[0].example(standing(i)) + ")"
		}
		parts = append(parts, part)
		if standing(i) < tooSmall {
			possible += len(nodes)
		}
	}
	wanted := s.wanted()
	switch {
	case len(parts) == 0:
		return wanted + "no worker has joined; start one with `ringside worker`"
	case possible < s.request.Spec.Nodes:
		return wanted + strings.Join(parts, ", ") + "; it can never fit on the known nodes, so join more or ask for less"
	default:
		return wanted + strings.Join(parts, ", ")
	}
}

func (n candidate) example(s standing) string {
	switch s {
	case keptForRestart:
		return fmt.Sprintf("%s: run %d", n.Name, n.kept[0].Run)
	case coresBusy:
		return describe(n, n.left.cores, n.needs().cores, formatCores)
	case memoryBusy:
		return describe(n, n.left.memory, n.needs().memory, formatMemory)
	case tooFewCores:
		return describe(n, n.size().cores, needsOf(n.need, n.resources).cores, formatCores)
	case tooLittleMemory:
		return describe(n, n.size().memory, needsOf(n.need, n.resources).memory, formatMemory)
	}
	text := n.Name
	if s == tooSmall {
		text += fmt.Sprintf(" has %d", n.Slots)
	}
	if n.Reason != "" {
		text += ": " + n.Reason
	}
	return text
}

// describe words what a node has of a resource that it has too little of.
func describe[T int32 | int64](n candidate, has, needs pool[T], format func(T) string) string {
	if n.need > 0 && has.all < needs.all {
		return n.Name + " has " + format(max(has.all, 0))
	}
	return n.Name + " has " + format(max(has.spare, 0)) + " beyond what it keeps for its GPUs"
}

func formatCores(cores int32) string  { return fmt.Sprint(cores) }
func formatMemory(bytes int64) string { return spec.Memory(bytes).String() }
