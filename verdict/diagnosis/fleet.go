package diagnosis

import (
	"cmp"
	"fmt"
	"slices"

	"ringside/spec"
)

// fleet is what has been learnt of each node by itself.
type fleet struct{ nodes []node }

type node struct {
	Node
	// class is the same on nodes whose pairs should be as fast.
	class string
	// domain is the same on nodes that share NVLink.
	domain  string
	network string
	// out says that it has failed by itself, and takes no further part.
	out bool

	devices []device
	copies  []Copy // the best of each
	fault   Fault  // the first among its GPUs
}

type device struct {
	Computation // with its best speeds, and first fault
	gpu         GPUReport
	soak        *Soak
}

func newFleet(cards []Node) *fleet {
	f := &fleet{nodes: make([]node, len(cards))}
	for i, card := range cards {
		f.nodes[i] = node{Node: card, devices: make([]device, card.Ranks)}
	}
	return f
}

// record takes all of a node's reports, but for what its pairs measured.
func (n *node) record(reports []Report) {
	for rank, report := range reports {
		d := &n.devices[rank]
		d.compute(report.Computation)
		if report.GPU != nil {
			d.gpu = *report.GPU
		}
		d.soak = cmp.Or(report.Soak, d.soak)
		n.out = n.out || report.Computation.Fault.Verdict == spec.VerdictDead || report.Computation.Fault.Verdict == spec.VerdictUndecided
		n.fault = cmp.Or(n.fault, report.Node)
		n.network = cmp.Or(n.network, report.Network)
		n.recordCopies(report.Copies)
	}
	if n.class == "" || reports[0].Computation.Model != "" {
		n.class = fmt.Sprint(n.Ranks, " x ", n.devices[0].Model, " in ", n.InstanceType)
	}
}

func (d *device) compute(c Computation) {
	switch {
	case d.Fault.Failed():
	case d.Model == "":
		d.Computation = c
	case c.Fault.Failed():
		d.Fault = c.Fault
	case c.Model == "":
	case c.Digest != d.Digest:
		d.Fault = fault(spec.VerdictWrong, "the same training run gave different weights when it was repeated")
	case c.TensorDigest != d.TensorDigest:
		d.Fault = fault(spec.VerdictWrong, "the same tensor-core product gave another result when it was repeated")
	default:
		d.GFLOPS = max(d.GFLOPS, c.GFLOPS)
		d.TensorTFLOPS = max(d.TensorTFLOPS, c.TensorTFLOPS)
	}
}

// findDomains leaves the nodes' domains empty unless two share one. Some boards give a node a domain of its own.
func (f *fleet) findDomains() (sharing []int) {
	sizes := map[string]int{}
	for _, node := range f.present() {
		sizes[f.nodes[node].devices[0].gpu.NVLinkDomain]++
	}
	for _, node := range f.present() {
		if domain := f.nodes[node].devices[0].gpu.NVLinkDomain; domain != "" && sizes[domain] > 1 {
			sharing = append(sharing, node)
		}
	}
	for i := range f.nodes {
		if len(sharing) > 0 {
			f.nodes[i].domain = f.nodes[i].devices[0].gpu.NVLinkDomain
		}
	}
	return sharing
}

// present has the nodes that are not out.
func (f *fleet) present() []int { return f.where(func(n *node) bool { return !n.out }) }

func (f *fleet) where(condition func(*node) bool) (nodes []int) {
	for i := range f.nodes {
		if condition(&f.nodes[i]) {
			nodes = append(nodes, i)
		}
	}
	return nodes
}

// seat is the same for GPUs in one place of like nodes. A preflight check may have other GPUs on each.
func (n *node) seat(rank int) int {
	if rank < len(n.GPUs) {
		return n.GPUs[rank]
	}
	return rank
}

// deviceName is as in "GPU 3".
func (n *node) deviceName(rank int) string {
	switch {
	case rank == Host:
		return "the host"
	case rank < len(n.GPUs):
		return fmt.Sprint("GPU ", n.GPUs[rank])
	}
	return fmt.Sprint("local rank ", rank)
}

// finding is a fault, with the part of its node that it is in.
type finding struct {
	Fault
	gpu  *int
	port string
}

func (n *node) inDevice(rank int, f Fault) finding {
	found := finding{Fault: f}
	found.Detail = n.deviceName(rank) + ": " + f.Detail
	if rank < len(n.GPUs) {
		found.gpu = &n.GPUs[rank]
	}
	return found
}

func inPort(port string, f Fault) finding {
	f.Detail = "port " + port + ": " + f.Detail
	return finding{Fault: f, port: port}
}

// findings has each node's.
type findings map[int][]finding

func (all findings) add(node int, f finding) {
	if f.Failed() {
		all[node] = append(all[node], f)
	}
}

func (all findings) anySlow() bool {
	for _, found := range all {
		if slices.ContainsFunc(found, func(f finding) bool { return f.Verdict == spec.VerdictSlow }) {
			return true
		}
	}
	return false
}
