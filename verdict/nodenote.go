package verdict

import (
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"ringside/spec"
)

// AllFindings lists what a node's worker finds now, then the earlier faults that still withhold a GPU or wait for a drain,
// and then what a diagnosis found. It leaves out the events from before the node was resumed.
func AllFindings(node spec.Node) []spec.Finding {
	findings := slices.Clone(node.Health)
	if node.Resumed != nil {
		findings = slices.DeleteFunc(findings, func(f spec.Finding) bool { return slices.ContainsFunc(node.Resumed.Events, f.Same) })
	}
	earlier := slices.Clone(node.Faults)
	if node.Diagnosed != nil {
		earlier = append(earlier, *node.Diagnosed)
	}
	for _, finding := range earlier {
		if !slices.ContainsFunc(findings, finding.Repeats) {
			findings = append(findings, finding)
		}
	}
	return findings
}

// NodeNote says in one line all that is wrong with a node. It is empty for a healthy one.
func NodeNote(node spec.Node) string {
	var notes []string
	if node.Reason != "" {
		notes = append(notes, node.Reason)
	}
	if node.State == spec.NodeLost && node.DrainReason != "" {
		notes = append(notes, "also drained: "+node.DrainReason)
	}
	if node.DrainDue {
		notes = append(notes, "the breaker has put off its drain")
	}
	if !node.Connected && node.State != spec.NodeLost {
		notes = append(notes, "not connected")
	}
	if node.Test != nil {
		notes = append(notes, "being tested after a failure of run "+node.Test.Run)
	}
	if node.State == spec.NodeReady && len(node.Faults) > 0 && len(node.Withheld) > 0 {
		notes = append(notes, "withholds "+spec.Count(len(node.Withheld), "slot"))
	}
	if node.HeldBytes > 0 {
		notes = append(notes, "holds "+humanize.IBytes(uint64(node.HeldBytes))+" of runs' files")
	}
	for _, finding := range AllFindings(node) {
		notes = append(notes, finding.Detail+" ("+finding.Advice+")")
	}
	return strings.Join(notes, "; ")
}
