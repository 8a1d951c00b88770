package diagnosis

import (
	"cmp"
	"fmt"
	"slices"

	"ringside/spec"
)

// fleet holds what is known about each node on its own.
type fleet struct{ nodes []node }

type node struct {
	Node
	// class is the same on nodes whose pairs should be equally fast.
	class string
	// domain is the same on nodes that share NVLink.
	domain  string
	network string
	// out says that the node has failed on its own, and takes no further part.
	out bool

	devices []device
	copies  []Copy // the best of each
	fault   Fault  // the first that involves its GPUs without singling one out
}

type device struct {
	Computation // with its best speeds, and first fault
	gpu         GPUReport
	soak        *Soak
}

func newFleet(descriptions []Node) *fleet {
	f := &fleet{nodes: make([]node, len(descriptions))}
	for i, description := range descriptions {
		f.nodes[i] = node{Node: description, devices: make([]device, description.Ranks)}
	}
	return f
}

// record stores a node's reports, except for its pairs' measurements.
func (n *node) record(reports []Report) {
	for rank, report := range reports {
		d := &n.devices[rank]
		d.record(report.Computation)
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

// record keeps the first fault and the best speeds. A repeat that gives other bits is a fault.
func (d *device) record(c Computation) {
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

// findDomains returns the nodes that share an NVLink domain. If none do, it leaves all domains empty, since some boards give each node its own.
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
	if len(sharing) == 0 {
		return nil
	}
	for i := range f.nodes {
		f.nodes[i].domain = f.nodes[i].devices[0].gpu.NVLinkDomain
	}
	return sharing
}

// present returns the nodes that are not out.
func (f *fleet) present() []int { return f.where(func(n *node) bool { return !n.out }) }

func (f *fleet) where(condition func(*node) bool) (nodes []int) {
	for i := range f.nodes {
		if condition(&f.nodes[i]) {
			nodes = append(nodes, i)
		}
	}
	return nodes
}

// position is the same for GPUs in the same place of similar nodes. A preflight check may use different GPUs on each node.
func (n *node) position(rank int) int {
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

// nodeFault is a fault, with the GPU or port that it is in.
type nodeFault struct {
	Fault
	gpu  *int
	port string
}

func (n *node) inDevice(rank int, f Fault) nodeFault {
	found := nodeFault{Fault: f}
	found.Detail = n.deviceName(rank) + ": " + f.Detail
	if rank < len(n.GPUs) {
		found.gpu = &n.GPUs[rank]
	}
	return found
}

func inPort(port string, f Fault) nodeFault {
	f.Detail = "port " + port + ": " + f.Detail
	return nodeFault{Fault: f, port: port}
}

// faultsByNode holds each node's faults, by node index.
type faultsByNode map[int][]nodeFault

func (all faultsByNode) add(node int, f nodeFault) {
	if f.Failed() {
		all[node] = append(all[node], f)
	}
}

func (all faultsByNode) anySlow() bool {
	for _, found := range all {
		if slices.ContainsFunc(found, func(f nodeFault) bool { return f.Verdict == spec.VerdictSlow }) {
			return true
		}
	}
	return false
}
