package diagnosis

import (
	"fmt"
	"slices"

	"ringside/spec"
)

// ActiveRails returns the rails that can be tested.
func (n *Node) ActiveRails() []Rail {
	return slices.DeleteFunc(slices.Clone(n.Rails), func(r Rail) bool { return !r.Active })
}

// portClass is the same on nodes that should have the same ports. A preflight check has only those of its own GPUs.
func (n *node) portClass() string { return fmt.Sprint(n.class, n.GPUs) }

// layout is the same on similar nodes whose active rails correspond one by one. Their names may differ.
func (n *node) layout() string {
	layout := n.portClass()
	for _, rail := range n.ActiveRails() {
		layout += fmt.Sprint(" ", rail.Rank)
	}
	return layout
}

// railTest is the path test into one rail of some similar nodes.
type railTest struct {
	*pathTest
	layout string
	index  int // among each node's active rails
	Rail       // as on the first node, but with the usual rate
	wave   int // how many of the same GPU's rails come before it
	// untested says why the rail was skipped, if it was.
	untested string
}

// take records a round's measurements, and skips a rail that NCCL does not use.
func (r *railTest) take(pairs []Pair, reports [][]Report, network *assessment) {
	for _, pair := range pairs {
		a, b := reports[pair[0]][r.Rank], reports[pair[1]][r.Rank]
		if a.Network == spec.NetworkSocket && b.Network == spec.NetworkSocket {
			r.untested = "is not one that NCCL can use, so it is not tested."
			continue
		}
		r.add(pair, agreed(a, b))
	}
	switch {
	case r.anyLink(func(l *link) bool { return l.best > 0 }):
		r.untested = ""
	case r.anyLink(func(l *link) bool { return network.cleared[l.pair[0]] && network.cleared[l.pair[1]] }):
		r.untested = "carried nothing between any two nodes, and NCCL does without it. Leave it out of NCCL_IB_HCA."
	}
}

func (r *railTest) portOf(node int) string { return r.fleet.nodes[node].ActiveRails()[r.index].Name }

// hasRails reports whether a node has several ports that NCCL may use.
func (n *node) hasRails() bool {
	return !n.out && len(n.ActiveRails()) > 1 && n.network != spec.NetworkSocket
}

// railTests returns a test for each rail of the nodes that have several.
func (f *fleet) railTests() (all []*railTest) {
	var layouts []string
	alike := map[string][]int{}
	for _, node := range f.where((*node).hasRails) {
		layout := f.nodes[node].layout()
		if alike[layout] == nil {
			layouts = append(layouts, layout)
		}
		alike[layout] = append(alike[layout], node)
	}
	for _, layout := range layouts {
		nodes := alike[layout]
		if len(nodes) < 2 {
			continue
		}
		rails := f.usualRails(nodes)
		waves := map[int]int{} // by local rank
		for index, rail := range rails {
			r := &railTest{pathTest: newPathTest(f, scope{nodes: nodes}), layout: layout, index: index, Rail: rail, wave: waves[rail.Rank]}
			if slices.ContainsFunc(rails, func(other Rail) bool { return other.Rank == rail.Rank && other.Gbps > rail.Gbps }) {
				r.untested = "is slower than another of its GPU's, as one for storage is, so it is not tested."
			}
			all = append(all, r)
			waves[rail.Rank]++
		}
	}
	return all
}

// usualRails has the first node's active rails, with the rates that are usual on all of them.
func (f *fleet) usualRails(alike []int) []Rail {
	rails := f.nodes[alike[0]].ActiveRails()
	rates := map[int][]float64{}
	for _, node := range alike {
		for index, rail := range f.nodes[node].ActiveRails() {
			rates[index] = append(rates[index], rail.Gbps)
		}
	}
	for index := range rails {
		rails[index].Gbps = upperMedian(rates[index])
	}
	return rails
}

// compareSiblings compares each rail with the others of its rate and nearness, which reveals a rail that is slow in all its pairs.
func compareSiblings(rails []*railTest) {
	kind := func(r *railTest, s baselineKey) string { return fmt.Sprint(r.layout, r.Gbps, r.Nearness, s) }
	speeds := newTypicalValues(median)
	typical := make([]map[baselineKey]float64, len(rails))
	for i, r := range rails {
		typical[i] = r.typical()
		for s, value := range typical[i] {
			speeds.add(kind(r, s), nil, value)
		}
	}
	for i, r := range rails {
		r.floors = map[baselineKey]float64{}
		for s := range typical[i] {
			r.floors[s] = speeds.usual(kind(r, s), nil)
		}
	}
}
