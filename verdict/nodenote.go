package verdict

import (
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"ringside/spec"
)

// AllFindings lists what a node's worker finds now, and then the earlier faults that still withhold a GPU or wait for a drain.
func AllFindings(node spec.Node) []spec.Finding {
	findings := slices.Clone(node.Health)
	for _, fault := range node.Faults {
		if !slices.ContainsFunc(findings, fault.Repeats) {
			findings = append(findings, fault)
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
	if !node.Connected && node.State != spec.NodeLost {
		notes = append(notes, "not connected")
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
