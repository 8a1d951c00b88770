package diagnosis

import (
	"slices"

	"ringside/spec"
)

// A device is slow below these fractions of what similar devices reach. A busy hyperthread alone halves a core's speed.
const (
	slowDevice       = 0.8
	slowSharedDevice = 0.4
)

// majority is the digest that most similar devices have, if there is one.
type majority struct {
	digest       uint64
	agree, total int
}

func majorityOf(digests []uint64) majority {
	m := majority{digest: upperMedian(digests), total: len(digests)} // a majority, if there is one, holds the median
	for _, digest := range digests {
		if digest == m.digest {
			m.agree++
		}
	}
	return m
}

// judge compares a digest with the majority. what names the result, as in "trained weights".
func (m majority) judge(digest uint64, what string) Fault {
	switch {
	case digest == 0:
	case 2*m.agree <= m.total:
		return fault(spec.VerdictUndecided, "%d similar devices differ in their %s, and no result has a majority", m.total, what)
	case digest != m.digest:
		return fault(spec.VerdictWrong, "it differs in its %s from %d similar devices", what, m.agree)
	}
	return Fault{}
}

// deviceBaselines holds the typical results of each device model.
type deviceBaselines struct {
	weights, products        map[string]majority
	gflops, tflops, soaked   *typicalValues
	pcieWidth, nvlinks, heat *typicalValues
	// positions counts the nodes that have a GPU in a position, and linked those on which it has an NVLink up.
	linked, positions map[valueKey]int
}

func (f *fleet) deviceBaselines() *deviceBaselines {
	like := &deviceBaselines{
		weights:   map[string]majority{},
		products:  map[string]majority{},
		gflops:    newTypicalValues(median),
		tflops:    newTypicalValues(median),
		soaked:    newTypicalValues(median),
		pcieWidth: newTypicalValues(median),
		nvlinks:   newTypicalValues(median),
		heat:      newTypicalValues(median),
		linked:    map[valueKey]int{},
		positions: map[valueKey]int{},
	}
	weights, products := map[string][]uint64{}, map[string][]uint64{}
	for _, n := range f.nodes {
		for rank, d := range n.devices {
			if d.Fault.Failed() || d.Model == "" {
				continue
			}
			weights[d.Model] = append(weights[d.Model], d.Digest)
			if d.TensorDigest != 0 {
				products[d.Model] = append(products[d.Model], d.TensorDigest)
			}
			like.gflops.add(d.Model, nil, d.GFLOPS)
			like.tflops.add(d.Model, nil, d.TensorTFLOPS)
			position := n.position(rank)
			like.pcieWidth.add(n.class, position, float64(d.gpu.PCIeWidth))
			like.nvlinks.add(n.class, position, float64(d.gpu.NVLinksUp))
			like.positions[valueKey{n.class, position}]++
			if d.gpu.NVLinksUp > 0 {
				like.linked[valueKey{n.class, position}]++
			}
			if d.soak != nil {
				like.soaked.add(d.Model, nil, d.soak.TFLOPS)
				like.heat.add(n.class, nil, d.soak.Celsius)
			}
		}
	}
	for model := range weights {
		like.weights[model] = majorityOf(weights[model])
		like.products[model] = majorityOf(products[model])
	}
	return like
}

// judgeDevices compares each device with the others of its model.
func (f *fleet) judgeDevices() faultsByNode {
	like := f.deviceBaselines()
	all := faultsByNode{}
	for i := range f.nodes {
		n := &f.nodes[i]
		first := n.devices[0].Fault
		allAlike := !slices.ContainsFunc(n.devices, func(d device) bool { return d.Fault.Detail != first.Detail })
		if n.Ranks > 1 && first.Failed() && allAlike { // Then it is the node's fault, and not one device's.
			all.add(i, nodeFault{Fault: first})
			continue
		}
		for rank := range n.devices {
			for _, found := range like.judge(n, rank) {
				all.add(i, n.inDevice(rank, found))
			}
		}
	}
	return all
}

// judge returns a device's faults, with causes before their effects. Some entries may be empty.
func (like *deviceBaselines) judge(n *node, rank int) []Fault {
	d := &n.devices[rank]
	if d.Fault.Failed() || d.Model == "" {
		return []Fault{d.Fault}
	}
	faults := []Fault{like.weights[d.Model].judge(d.Digest, "trained weights"), like.products[d.Model].judge(d.TensorDigest, "tensor-core product")}
	if usual := like.pcieWidth.usual(n.class, n.position(rank)); d.gpu.PCIeWidth > 0 && float64(d.gpu.PCIeWidth) < usual {
		faults = append(faults, fault(spec.VerdictSlow, "its PCIe link is x%d under load, where similar GPUs have x%.0f", d.gpu.PCIeWidth, usual))
	}
	if usual := like.nvlinks.usual(n.class, n.position(rank)); like.shouldHaveNVLink(n, rank) && float64(d.gpu.NVLinksUp) < usual {
		faults = append(faults, fault(spec.VerdictSlow, "%d NVLinks are up, where similar GPUs have %.0f", d.gpu.NVLinksUp, usual))
	}
	floor := slowDevice
	if d.Shared {
		floor = slowSharedDevice
	}
	if d.soak != nil {
		faults = append(faults, d.soak.judge(floor, like.soaked.usual(d.Model, nil))...)
	}
	if usual := like.gflops.usual(d.Model, nil); d.GFLOPS < floor*usual {
		faults = append(faults, fault(spec.VerdictSlow, "a matrix product ran at %.0f GFLOPS, where %.0f is typical", d.GFLOPS, usual))
	} else if usual := like.tflops.usual(d.Model, nil); d.TensorTFLOPS > 0 && d.TensorTFLOPS < floor*usual {
		faults = append(faults, fault(spec.VerdictSlow, "its tensor cores ran at %.3g TFLOPS, where %.3g is typical", d.TensorTFLOPS, usual))
	}
	return faults
}

// shouldHaveNVLink allows for a card with no bridge beside two that have one, and for a driver that gave no answer.
func (like *deviceBaselines) shouldHaveNVLink(n *node, rank int) bool {
	gpu := n.devices[rank].gpu
	position := valueKey{n.class, n.position(rank)}
	if gpu.PCIeMaxWidth == 0 {
		return gpu.NVLinksUp > 0
	}
	return gpu.NVLinksUp > 0 || 2*like.linked[position] > like.positions[position] || slices.ContainsFunc(n.devices, func(d device) bool { return d.gpu.Switched })
}
