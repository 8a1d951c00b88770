package diagnosis

import (
	"fmt"
	"slices"
	"strings"

	"ringside/spec"
)

// ActiveRails has those that can be tested.
func (n *Node) ActiveRails() []Rail {
	return slices.DeleteFunc(slices.Clone(n.Rails), func(r Rail) bool { return !r.Active })
}

// layout is the same on like nodes whose active rails correspond one by one. Their names may differ.
func (n *node) layout() string {
	layout := n.class
	for _, rail := range n.ActiveRails() {
		layout += fmt.Sprint(" ", rail.Rank)
	}
	return layout
}

// railInquiry is the inquiry into one rail of some like nodes.
type railInquiry struct {
	*inquiry
	layout string
	index  int // among each node's active rails
	Rail       // as on the first node, but with the usual rate
	wave   int // how many of the same GPU's rails come before it
	// unused says that it works for no pair, and NCCL does without it.
	unused bool
}

func (r *railInquiry) portOf(node int) string { return r.fleet.nodes[node].ActiveRails()[r.index].Name }

// railInquiries has one for each rail of the nodes that have several.
func (f *fleet) railInquiries() (all []*railInquiry) {
	var layouts []string
	alike := map[string][]int{}
	for _, node := range f.where(func(n *node) bool { return !n.out && len(n.ActiveRails()) > 1 && n.network != spec.NetworkSocket }) {
		layout := f.nodes[node].layout()
		if alike[layout] == nil {
			layouts = append(layouts, layout)
		}
		alike[layout] = append(alike[layout], node)
	}
	for _, layout := range layouts {
		nodes, waves := alike[layout], map[int]int{}
		if len(nodes) < 2 {
			continue
		}
		for index, rail := range f.nodes[nodes[0]].ActiveRails() {
			var rates []float64
			for _, node := range nodes {
				rates = append(rates, f.nodes[node].ActiveRails()[index].Gbps)
			}
			rail.Gbps = upperMedian(rates)
			all = append(all, &railInquiry{inquiry: newInquiry(f, scope{nodes: nodes}), layout: layout, index: index, Rail: rail, wave: waves[rail.Rank]})
			waves[rail.Rank]++
		}
	}
	return all
}

// compareSiblings holds each rail to the others of its rate and nearness. That shows one which is slow in all its pairs.
func compareSiblings(rails []*railInquiry) {
	kind := func(r *railInquiry, s standard) string { return fmt.Sprint(r.layout, r.Gbps, r.Nearness, s) }
	speeds, typical := newNorms(0.5), make([]map[standard]float64, len(rails))
	for i, r := range rails {
		typical[i] = r.typical()
		for s, value := range typical[i] {
			speeds.add(kind(r, s), nil, value)
		}
	}
	for i, r := range rails {
		r.floors = map[standard]float64{}
		for s := range typical[i] {
			r.floors[s] = speeds.usual(kind(r, s), nil)
		}
	}
}

// judgePorts holds what sysfs says of each node's ports against like nodes.
func (f *fleet) judgePorts() findings {
	counts, rates := newNorms(0.5), newNorms(0.5)
	activeOn := map[[2]string]int{} // by class and name
	for _, node := range f.present() {
		n := &f.nodes[node]
		counts.add(n.class, nil, float64(1+len(n.ActiveRails()))) // so that a node with none counts too
		for index, rail := range n.ActiveRails() {
			rates.add(fmt.Sprint(n.layout(), " ", index), nil, rail.Gbps)
			activeOn[[2]string{n.class, rail.Name}]++
		}
	}
	all := findings{}
	for _, node := range f.present() {
		n := &f.nodes[node]
		for index, rail := range n.ActiveRails() {
			if usual := rates.usual(fmt.Sprint(n.layout(), " ", index), nil); rail.Gbps > 0 && rail.Gbps < usual {
				all.add(node, inPort(rail.Name, fault(spec.VerdictSlow, "it runs at %g Gb/s, where like nodes have %g", rail.Gbps, usual)))
			}
		}
		usual := int(counts.usual(n.class, nil)) - 1
		if len(n.ActiveRails()) >= usual {
			continue
		}
		var down []string
		for _, rail := range n.Rails {
			if !rail.Active && activeOn[[2]string{n.class, rail.Name}] > 0 {
				down = append(down, rail.Name)
			}
		}
		tooFew := fault(spec.VerdictSlow, "the node has %s, where like nodes have %d", spec.Count(len(n.ActiveRails()), "active port"), usual)
		if len(down) == 0 {
			all.add(node, finding{Fault: tooFew})
			continue
		}
		tooFew.Detail = "it is down, and " + tooFew.Detail
		all.add(node, inPort(strings.Join(down, ", "), tooFew))
	}
	return all
}
