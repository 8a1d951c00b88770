package diagnosis

import (
	"cmp"
	"slices"

	"ringside/spec"
)

// slowCopy is the fraction of the typical speed below which a copy is slow. Half the lanes, or an older PCIe generation, gives one half.
const slowCopy = 0.7

func (c Copy) ends() [2]int { return [2]int{c.From, c.To} }

func (c Copy) withHost() bool { return c.From == Host || c.To == Host }

func (n *node) recordCopies(copies []Copy) {
	for _, c := range copies {
		known := slices.IndexFunc(n.copies, func(other Copy) bool { return other.ends() == c.ends() })
		if known < 0 {
			n.copies = append(n.copies, c)
			continue
		}
		n.copies[known].GBps = max(n.copies[known].GBps, c.GBps)
		n.copies[known].Damaged = n.copies[known].Damaged || c.Damaged
	}
}

// judgeCopies compares each copy with those that are wired the same way.
func (f *fleet) judgeCopies() faultsByNode {
	speeds := newTypicalValues(0.75) // among three GPUs, one that is slow is in four of the six copies
	for _, n := range f.nodes {
		for _, c := range n.copies {
			speeds.add(n.class+c.Route, c.ends(), c.GBps)
		}
	}
	all := faultsByNode{}
	for i := range f.nodes {
		n := &f.nodes[i]
		failed := map[[2]int]Fault{}
		for _, c := range n.copies {
			from, to := n.deviceName(c.From), n.deviceName(c.To)
			switch usual := speeds.usual(n.class+c.Route, c.ends()); {
			case c.Damaged && c.withHost():
				failed[c.ends()] = fault(spec.VerdictWrong, "a copy to the host and back was damaged")
			case c.Damaged:
				failed[c.ends()] = fault(spec.VerdictWrong, "a copy from %s to %s was damaged", from, to)
			case c.GBps < slowCopy*usual:
				failed[c.ends()] = fault(spec.VerdictSlow, "a copy from %s to %s ran at %.3g GB/s, where %.3g is typical", from, to, c.GBps, usual)
			}
		}
		for _, found := range n.blameCopies(failed) {
			all.add(i, found)
		}
	}
	return all
}

// blameCopies blames a GPU if its copies with the host fail, or those with each of several other GPUs. Any other failed copy names both ends.
func (n *node) blameCopies(failed map[[2]int]Fault) (found []nodeFault) {
	if n.damagesEveryPeerCopy() {
		return []nodeFault{{Fault: fault(spec.VerdictWrong,
			"every copy between its GPUs was damaged, as happens when ACS or an IOMMU intercepts them; turn those off, or set NCCL_P2P_DISABLE=1")}}
	}
	blamed := map[int]bool{}
	for _, c := range n.copies {
		f := failed[c.ends()]
		rank := max(c.From, c.To) // the end that is a GPU, since Host is negative
		if f.Failed() && c.withHost() && !blamed[rank] {
			blamed[rank] = true
			found = append(found, n.inDevice(rank, f))
		}
	}
	for rank := range n.devices {
		if f, always := n.failsWithEveryPeer(rank, failed); always && !blamed[rank] {
			blamed[rank] = true
			found = append(found, n.inDevice(rank, f))
		}
	}
	for _, c := range n.copies {
		if f := failed[c.ends()]; f.Failed() && !blamed[c.From] && !blamed[c.To] {
			found = append(found, nodeFault{Fault: f})
		}
	}
	return found
}

func (n *node) failsWithEveryPeer(rank int, failed map[[2]int]Fault) (example Fault, always bool) {
	for peer := range n.devices {
		if peer == rank {
			continue
		}
		example = cmp.Or(failed[[2]int{peer, rank}], failed[[2]int{rank, peer}])
		if !example.Failed() {
			return example, false
		}
	}
	return example, len(n.devices) > failuresToBlame
}

func (n *node) damagesEveryPeerCopy() bool {
	damaged := 0
	for _, c := range n.copies {
		if c.Damaged && c.withHost() {
			return false
		}
		if c.Damaged {
			damaged++
		}
	}
	return damaged > 0 && damaged == len(n.devices)*(len(n.devices)-1)
}
