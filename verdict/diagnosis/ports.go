package diagnosis

import (
	"fmt"
	"strings"

	"ringside/spec"
)

// judgePorts compares each node's ports, as sysfs describes them, with those of similar nodes.
func (f *fleet) judgePorts() faultsByNode {
	counts, rates := newTypicalValues(median), newTypicalValues(median)
	activeOn := map[[2]string]int{} // by class and name
	for _, node := range f.present() {
		n := &f.nodes[node]
		counts.add(n.portClass(), nil, float64(1+len(n.ActiveRails()))) // so that a node with none counts too
		for index, rail := range n.ActiveRails() {
			rates.add(fmt.Sprint(n.layout(), " ", index), nil, rail.Gbps)
			activeOn[[2]string{n.portClass(), rail.Name}]++
		}
	}
	all := faultsByNode{}
	for _, node := range f.present() {
		n := &f.nodes[node]
		for index, rail := range n.ActiveRails() {
			if usual := rates.usual(fmt.Sprint(n.layout(), " ", index), nil); rail.Gbps > 0 && rail.Gbps < usual {
				all.add(node, inPort(rail.Name, fault(spec.VerdictSlow, "it runs at %g Gb/s, where similar nodes have %g", rail.Gbps, usual)))
			}
		}
		usual := int(counts.usual(n.portClass(), nil)) - 1
		if len(n.ActiveRails()) >= usual {
			continue
		}
		var down []string
		for _, rail := range n.Rails {
			if !rail.Active && activeOn[[2]string{n.portClass(), rail.Name}] > 0 {
				down = append(down, rail.Name)
			}
		}
		tooFew := fault(spec.VerdictSlow, "the node has %s, where similar nodes have %d", spec.Count(len(n.ActiveRails()), "active port"), usual)
		if len(down) == 0 {
			if !counts.knows(n.portClass(), nil) { // it may be built that way
				tooFew.Verdict = spec.VerdictUndecided
			}
			all.add(node, nodeFault{Fault: tooFew})
			continue
		}
		tooFew.Detail = "it is down, and " + tooFew.Detail
		all.add(node, inPort(strings.Join(down, ", "), tooFew))
	}
	return all
}
