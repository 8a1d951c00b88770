package diagnosis

import (
	"fmt"
	"slices"

	"ringside/spec"
)

// These keep a result small, whatever is wrong with a large fleet.
const (
	maxFaults    = 3 // in a node's detail
	maxNotes     = 4 // of a node
	maxLinks     = 1024
	maxBaselines = 256
)

// result judges every node, and every pair that was measured.
func (d *diagnosis) result() spec.Diagnosis {
	network := d.network.assess()
	result := spec.Diagnosis{Rounds: d.rounds, Pairs: network.pairs(), Baselines: network.baselines(spec.PathNetwork)}
	if len(result.Baselines) > 0 {
		result.TypicalBusBW = result.Baselines[0].BusBW
	}
	// Faults that name a part of a node come before those that only show its effect.
	all := []faultsByNode{d.judgeDevices(), d.judgeCopies()}
	if d.GPUs { // an old worker lists no ports
		all = append(all, d.judgePorts(), d.judgeRails(&result), d.judgeNVLink(&result))
	}
	notes := d.notes(network)
	for i := range d.nodes {
		var found []nodeFault
		for _, some := range all {
			found = append(found, some[i]...)
		}
		if !d.nodes[i].out { // if it is out, its own fault says more
			whole := network.judge(i)
			if len(d.rails) > 0 {
				whole.Detail = "over all its ports, " + whole.Detail
			}
			found = append(found, nodeFault{Fault: d.nodes[i].fault}, nodeFault{Fault: whole})
		}
		verdict := d.nodes[i].verdict(found)
		verdict.Notes = notes[i][:min(len(notes[i]), maxNotes)]
		result.Nodes = append(result.Nodes, verdict)
	}
	if len(d.nodes) > 1 && len(d.network.nodes) < 3 {
		result.Notes = append(result.Notes, "With fewer than three working nodes, there is nothing to judge the network's speed against.")
	}
	result.Links = result.Links[:min(len(result.Links), maxLinks)]
	result.Baselines = result.Baselines[:min(len(result.Baselines), maxBaselines)]
	return result
}

func (d *diagnosis) judgeNVLink(result *spec.Diagnosis) faultsByNode {
	all := faultsByNode{}
	if d.nvlink == nil {
		return all
	}
	s := d.nvlink.assess()
	for _, node := range s.nodes {
		f := s.judge(node)
		f.Detail = "over NVLink, " + f.Detail
		all.add(node, nodeFault{Fault: f})
	}
	s.describe(result, func(int) string { return spec.PathNVLink })
	return all
}

func (d *diagnosis) judgeRails(result *spec.Diagnosis) faultsByNode {
	all := faultsByNode{}
	for _, r := range d.rails {
		if r.untested != "" {
			result.Notes = append(result.Notes, "Port "+r.Name+" "+r.untested)
			continue
		}
		s := r.assess()
		for _, node := range s.nodes {
			if f := s.judge(node); f.Failed() {
				all.add(node, inPort(r.portOf(node), f))
			}
		}
		s.describe(result, r.portOf)
	}
	return all
}

// describe adds a path's baselines and failed pairs to a result. pathOf is what a node calls the path.
func (s *assessment) describe(result *spec.Diagnosis, pathOf func(node int) string) {
	result.Baselines = append(result.Baselines, s.baselines(pathOf(s.nodes[0]))...)
	for _, pair := range s.pairs() {
		if pair.Verdict != spec.VerdictPassed {
			pair.Path = pathOf(pair.A)
			result.Links = append(result.Links, pair)
		}
	}
}

// notes returns, by node, observations that are worth knowing but are not faults.
func (d *diagnosis) notes(network *assessment) map[int][]string {
	notes := map[int][]string{}
	like := d.deviceBaselines()
	for _, node := range d.network.nodes {
		if network.onlyTestedAcrossTiers(node) {
			notes[node] = []string{"it has no neighbour, and pairs across zones are slower, so the full speed of its network is not judged"}
		}
	}
	for _, node := range d.network.peerless() {
		switch {
		case len(d.network.linksOf[node]) == 0 && len(d.nodes) > 1:
			notes[node] = []string{"no other node worked, so its network is untested"}
		case len(d.network.nodes) > 2:
			notes[node] = []string{"no similar pair is as far apart as its own, so the speed of its network is not judged"}
		}
	}
	inRails := map[string]bool{} // by layout
	for _, r := range d.rails {
		inRails[r.layout] = true
	}
	for _, node := range d.present() {
		n := &d.nodes[node]
		if n.hasRails() && !inRails[n.layout()] && d.GPUs && !d.Preflight && len(d.nodes) > 1 {
			notes[node] = append(notes[node], "no other node has the same ports, so they were not tested one by one")
		}
		for rank, device := range n.devices {
			var own []string
			if width := device.gpu.PCIeWidth; width < device.gpu.PCIeMaxWidth && float64(width) >= like.pcieWidth.usual(n.class, n.position(rank)) {
				own = append(own, fmt.Sprintf("its PCIe link is x%d, and could be x%d", width, device.gpu.PCIeMaxWidth))
			}
			if device.soak != nil && !device.Shared {
				own = append(own, device.soak.notes(like.heat.usual(n.class, nil))...)
			}
			for _, note := range own {
				notes[node] = append(notes[node], n.deviceName(rank)+": "+note)
			}
		}
	}
	return notes
}

var worstFirst = []spec.Verdict{spec.VerdictWrong, spec.VerdictDead, spec.VerdictSlow, spec.VerdictUndecided}

func (n *node) verdict(found []nodeFault) spec.NodeVerdict {
	v := spec.NodeVerdict{Name: n.Name, Verdict: spec.VerdictPassed, GPUs: n.figures()}
	for _, d := range n.devices {
		v.GFLOPS = least(v.GFLOPS, d.GFLOPS)
	}
	found = slices.DeleteFunc(found, func(f nodeFault) bool { return !f.Failed() })
	if len(found) == 0 {
		return v
	}
	slices.SortStableFunc(found, func(a, b nodeFault) int {
		return slices.Index(worstFirst, a.Verdict) - slices.Index(worstFirst, b.Verdict)
	})
	worst := found[0]
	var details []string
	for _, f := range found {
		if f.Verdict != spec.VerdictUndecided || worst.Verdict == spec.VerdictUndecided {
			details = append(details, f.Detail)
		}
	}
	v.Verdict = worst.Verdict
	v.GPU = worst.gpu
	v.Port = worst.port
	v.Detail = firstOf(details, maxFaults)
	return v
}

// figures is nil for a node with no GPU that was measured.
func (n *node) figures() *spec.GPUFigures {
	var figures spec.GPUFigures
	for _, d := range n.devices {
		figures.TensorTFLOPS = least(figures.TensorTFLOPS, d.TensorTFLOPS)
		figures.MemoryBytes = least(figures.MemoryBytes, d.gpu.MemoryBytes)
		if d.soak != nil {
			figures.Celsius = max(figures.Celsius, d.soak.Celsius)
		}
	}
	for _, c := range n.copies {
		if c.withHost() {
			figures.HostGBps = least(figures.HostGBps, c.GBps)
		} else {
			figures.PeerGBps = least(figures.PeerGBps, c.GBps)
		}
	}
	if figures == (spec.GPUFigures{}) {
		return nil
	}
	return &figures
}

// least is the minimum, ignoring a 0, which means not measured.
func least[T int64 | float64](a, b T) T {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
