package diagnosis

import (
	"fmt"
	"slices"

	"ringside/spec"
)

// These keep a result small, whatever is wrong with a large fleet.
const (
	mostFindings  = 3 // in a node's detail
	mostNotes     = 4 // of a node
	mostLinks     = 1024
	mostBaselines = 256
)

// result judges every node, and every pair that was measured.
func (d *diagnosis) result() spec.Diagnosis {
	network := d.network.assess()
	result := spec.Diagnosis{Rounds: d.rounds, Pairs: network.pairs(), Baselines: network.baselines(spec.PathNetwork)}
	if len(result.Baselines) > 0 {
		result.TypicalBusBW = result.Baselines[0].BusBW
	}
	// What names a part of a node comes before what only shows its effect.
	all := []findings{d.judgeDevices(), d.judgeCopies()}
	if d.GPUs { // an old worker lists no ports
		all = append(all, d.judgePorts(), d.judgeRails(&result), d.judgeNVLink(&result))
	}
	notes := d.notes(network)
	for i := range d.nodes {
		var found []finding
		for _, some := range all {
			found = append(found, some[i]...)
		}
		if !d.nodes[i].out { // whose own fault says more
			whole := network.judge(i)
			if len(d.rails) > 0 {
				whole.Detail = "over all its ports, " + whole.Detail
			}
			found = append(found, finding{Fault: d.nodes[i].fault}, finding{Fault: whole})
		}
		verdict := d.nodes[i].verdict(found)
		verdict.Notes = notes[i][:min(len(notes[i]), mostNotes)]
		result.Nodes = append(result.Nodes, verdict)
	}
	if len(d.nodes) > 1 && len(d.network.nodes) < 3 {
		result.Notes = append(result.Notes, "With fewer than three working nodes, there is nothing to judge the network's speed against.")
	}
	result.Links = result.Links[:min(len(result.Links), mostLinks)]
	result.Baselines = result.Baselines[:min(len(result.Baselines), mostBaselines)]
	return result
}

func (d *diagnosis) judgeNVLink(result *spec.Diagnosis) findings {
	all := findings{}
	if d.nvlink == nil {
		return all
	}
	s := d.nvlink.assess()
	for _, node := range s.nodes {
		f := s.judge(node)
		f.Detail = "over NVLink, " + f.Detail
		all.add(node, finding{Fault: f})
	}
	s.describe(result, func(int) string { return spec.PathNVLink })
	return all
}

func (d *diagnosis) judgeRails(result *spec.Diagnosis) findings {
	all := findings{}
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
func (s *standing) describe(result *spec.Diagnosis, pathOf func(node int) string) {
	result.Baselines = append(result.Baselines, s.baselines(pathOf(s.nodes[0]))...)
	for _, pair := range s.pairs() {
		if pair.Verdict != spec.VerdictPassed {
			pair.Path = pathOf(pair.A)
			result.Links = append(result.Links, pair)
		}
	}
}

// notes has, by node, what is worth knowing and no fault.
func (d *diagnosis) notes(network *standing) map[int][]string {
	notes, like := map[int][]string{}, d.likeDevices()
	for _, node := range d.network.nodes {
		if network.testedBelowPar(node) {
			notes[node] = []string{"it has no neighbour, and pairs across zones are slower, so the full speed of its network is not judged"}
		}
	}
	for _, node := range d.network.peerless() {
		switch {
		case len(d.network.linksOf[node]) == 0 && len(d.nodes) > 1:
			notes[node] = []string{"no other node worked, so its network is untested"}
		case len(d.network.nodes) > 2:
			notes[node] = []string{"no like pair is as far apart as its own, so the speed of its network is not judged"}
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
			if width := device.gpu.PCIeWidth; width < device.gpu.PCIeMaxWidth && float64(width) >= like.pcieWidth.usual(n.class, n.seat(rank)) {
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

func (n *node) verdict(found []finding) spec.NodeVerdict {
	v := spec.NodeVerdict{Name: n.Name, Verdict: spec.VerdictPassed, GPUs: n.figures()}
	for _, d := range n.devices {
		v.GFLOPS = least(v.GFLOPS, d.GFLOPS)
	}
	found = slices.DeleteFunc(found, func(f finding) bool { return !f.Failed() })
	if len(found) == 0 {
		return v
	}
	slices.SortStableFunc(found, func(a, b finding) int {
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
	v.Detail = firstOf(details, mostFindings)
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

// least passes over a figure of 0, which was not measured.
func least[T int64 | float64](a, b T) T {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
