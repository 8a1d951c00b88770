package diagnosis

import (
	"fmt"
	"slices"
	"strings"

	"ringside/spec"
)

// Blame returns a diagnosis's suspects and its run's cause. The cause is nil if everything passed.
func Blame(d *spec.Diagnosis) (spec.Suspects, *spec.Cause) {
	suspects := spec.Suspects{Nodes: []string{}, Links: [][]string{}}
	var blamed, undecided []string
	for _, n := range d.Nodes {
		switch n.Verdict {
		case spec.VerdictPassed:
		case spec.VerdictUndecided:
			undecided = append(undecided, n.Name+": "+n.Detail)
		default:
			suspects.Nodes = append(suspects.Nodes, n.Name)
			blamed = append(blamed, n.Name+" is "+Describe(n))
		}
	}
	passed := func(node int) bool {
		return node >= 0 && node < len(d.Nodes) && d.Nodes[node].Verdict == spec.VerdictPassed
	}
	listed := map[Pair]bool{}
	for _, p := range slices.Concat(d.Links, d.Pairs) {
		if p.Verdict == spec.VerdictPassed || !passed(p.A) || !passed(p.B) || listed[Pair{p.A, p.B}] {
			continue
		}
		listed[Pair{p.A, p.B}] = true
		a, b := d.Nodes[p.A].Name, d.Nodes[p.B].Name
		what := fmt.Sprintf("the link between %s and %s is %s", a, b, p.Verdict)
		if p.Path != "" {
			what += " over " + p.Path
		}
		suspects.Links = append(suspects.Links, []string{a, b})
		blamed = append(blamed, what)
	}
	switch {
	case len(suspects.Nodes) > 0:
		return suspects, &spec.Cause{Code: spec.CauseBadNode, Evidence: firstOf(blamed, 3),
			Advice: "Drain the suspects, and run `ringside doctor` on each. Check a port's cable and switch, and a slow GPU's cooling and seating; replace a device that is wrong."}
	case len(suspects.Links) > 0:
		return suspects, &spec.Cause{Code: spec.CauseBadLink, Evidence: firstOf(blamed, 3),
			Advice: "Both ends work with other nodes. Check the switches, routes and firewall rules between them."}
	case len(undecided) > 0:
		return suspects, &spec.Cause{Code: spec.CauseUndecided, Evidence: firstOf(undecided, 1),
			Advice: "Diagnose these nodes together with two or more that are known to work. If all nodes fail, suspect a setting that they share."}
	}
	return suspects, nil
}

// Describe says what is wrong with a node, as in "slow (with each of a, b: ...)".
func Describe(n spec.NodeVerdict) string { return fmt.Sprintf("%s (%s)", n.Verdict, n.Detail) }

func firstOf(texts []string, most int) string {
	if len(texts) > most {
		return fmt.Sprintf("%s; and %d more", strings.Join(texts[:most], "; "), len(texts)-most)
	}
	return strings.Join(texts, "; ")
}
