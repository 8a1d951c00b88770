package placement

import "ringside/spec"

// A GPU node keeps half of its cores and memory for its GPUs, in equal parts. The other half is spare, and is all
// that runs without slots may use. What a GPU's rank states beyond its part comes out of the spare half.

func (n *Node) hasGPUs() bool { return n.Device != spec.DeviceCPU }

// spare is what a GPU node has beyond its GPUs' parts. Each GPU is kept at least one core.
func (n *Node) spare() spec.Resources {
	if !n.hasGPUs() {
		return spec.Resources{}
	}
	cpus := min(n.Offered.CPUs/2, n.Offered.CPUs-n.Slots)
	return spec.Resources{CPUs: max(cpus, 0), Memory: n.Offered.Memory / 2}
}

// size is what the node has when it is empty.
func (n *Node) size() amounts {
	spare := n.spare()
	return amounts{
		slots:  n.Slots,
		cores:  pool[int32]{int32(n.Offered.CPUs), int32(spare.CPUs)},
		memory: pool[int64]{int64(n.Offered.Memory), int64(spare.Memory)},
	}
}

// plainAmounts counts nothing against the spare half.
func plainAmounts(slots int, r spec.Resources) amounts {
	return amounts{slots: slots, cores: pool[int32]{all: int32(r.CPUs)}, memory: pool[int64]{all: int64(r.Memory)}}
}

// amountsOf is what a run with these slots, cores and memory takes of the node.
func (n *Node) amountsOf(slots int, r spec.Resources) amounts {
	taken := plainAmounts(slots, r)
	if r.IsZero() || !n.hasGPUs() {
		return taken
	}
	size := n.size()
	taken.cores.spare = beyondParts(taken.cores.all, size.cores, slots, n.Slots)
	taken.memory.spare = beyondParts(taken.memory.all, size.memory, slots, n.Slots)
	return taken
}

// beyondParts is how far an amount exceeds the parts that a node keeps for some of its slots.
func beyondParts[T int32 | int64](amount T, size pool[T], slots, allSlots int) T {
	parts := float64(size.all-size.spare) * float64(slots) / float64(max(allSlots, 1))
	return max(amount-T(parts), 0)
}

func (n *Node) heldBy(h Holding) amounts { return n.amountsOf(h.Slots, h.Resources) }

// needsOf is what must be free for such a run to start. A run with slots may overdraw the spare half, and use other GPUs' parts.
func needsOf(slots int, r spec.Resources) amounts {
	needs := plainAmounts(slots, r)
	if slots == 0 {
		needs.cores.spare = needs.cores.all
		needs.memory.spare = needs.memory.all
	}
	return needs
}

// unheld is what no run holds. An amount is below 0 where it is overdrawn.
func (n *Node) unheld() amounts {
	left := n.size()
	for _, held := range n.Held {
		if !held.Resources.IsZero() {
			left = left.minus(n.heldBy(held))
		}
	}
	left.slots = len(n.Free)
	return left
}

// inSlots puts amounts on one scale. It is their largest fraction of the node, times the node's slots.
func (n *Node) inSlots(a amounts) float64 {
	largest := float64(max(a.slots, 0))
	if a == (amounts{slots: a.slots}) {
		return largest
	}
	fraction := max(
		float64(max(a.cores.all, a.cores.spare))/float64(max(n.Offered.CPUs, 1)),
		float64(max(a.memory.all, a.memory.spare))/float64(max(n.Offered.Memory, 1)),
	)
	return max(largest, fraction*float64(max(n.Slots, 1)))
}

// HasRoomFor reports whether the node has an allocation's cores and memory free.
func (n *Node) HasRoomFor(a Allocation) bool {
	return n.unheld().covers(needsOf(len(a.Slots), a.Resources))
}

// CouldHold reports whether the node is large enough for a run's ranks_per_node.
func (n *Node) CouldHold(s *spec.Spec, device spec.DeviceKind) bool {
	slots, resources := n.demand(s, device, s.RanksPerNode)
	return n.size().covers(needsOf(slots, resources))
}

// demand is what so many of a run's ranks, and its readers, ask of the node.
func (n *Node) demand(s *spec.Spec, device spec.DeviceKind, ranks int) (slots int, r spec.Resources) {
	if n.takesNoSlots(s, device, ranks) {
		return 0, ResourcesOf(s, ranks, true)
	}
	return ranks, ResourcesOf(s, ranks, false)
}

// takesNoSlots reports whether the ranks would run on the node's spare cores.
func (n *Node) takesNoSlots(s *spec.Spec, device spec.DeviceKind, ranks int) bool {
	switch {
	case device != spec.DeviceCPU || !n.hasGPUs() || n.Offered.IsZero():
		return false
	case s.Kind == spec.KindDiagnose || len(s.HostDevices) > 0:
		return false
	case s.CPUs == 0 && s.Memory == 0:
		// A spec that states neither must always be able to run, so with too few spare cores it takes slots.
		return ranks+s.ReadersPerNode <= n.spare().CPUs
	}
	return true
}

// ResourcesOf is what so many of a run's ranks, and its readers, hold on one node. Without slots, each holds at least a core.
func ResourcesOf(s *spec.Spec, ranks int, slotless bool) spec.Resources {
	ranks += s.ReadersPerNode
	r := s.Stated(ranks)
	if slotless {
		r.CPUs = max(r.CPUs, ranks)
	}
	return r
}
