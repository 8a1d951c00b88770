// Package diagnosis plans the tests that find a bad GPU, node or link, and judges what they measure. It is pure:
// [Conduct] gives orders to a function, which has the ranks carry them out.
package diagnosis

import (
	"fmt"

	"ringside/spec"
)

// Node is a node's description of itself, before any test.
type Node struct {
	Name  string `json:"name"`
	Ranks int    `json:"ranks"`
	// GPUs has the index of each rank's GPU. A CPU node has none.
	GPUs []int `json:"gpus,omitempty"`
	// Zone is its value of the topology label.
	Zone         string `json:"zone,omitempty"`
	InstanceType string `json:"instance_type,omitempty"`
	Rails        []Rail `json:"rails,omitempty"`
}

// Rail is one of a node's network paths.
type Rail struct {
	Name     string  `json:"name"`
	Rank     int     `json:"rank"` // the local rank whose GPU is nearest
	Nearness int     `json:"nearness"`
	Active   bool    `json:"active"`
	Gbps     float64 `json:"gbps"`
}

// Test is what an order asks for.
type Test string

// The tests.
const (
	// TestBasic is each device's arithmetic, and an all-reduce in each pair. It is the only test that an old worker's ranks support.
	TestBasic Test = ""
	// TestCopies has each node's first rank copy between all its GPUs and the host, while the others rest.
	TestCopies Test = "copies"
	// TestDevices is each GPU's arithmetic, its memory, and what the driver says of it.
	TestDevices Test = "devices"
	// TestNode is an all-reduce within each node.
	TestNode Test = "node"
	TestSoak Test = "soak"
	// TestNVLink and TestNetwork are an all-reduce in each pair. The first lets NCCL choose, and the second forces a ring that avoids multi-node NVLink.
	TestNVLink  Test = "nvlink"
	TestNetwork Test = "network"
	// TestRails is an all-reduce between two GPUs over one port each.
	TestRails Test = "rails"
)

// Pair is two nodes, by index, the lower first.
type Pair [2]int

func pairOf(a, b int) Pair { return Pair{min(a, b), max(a, b)} }

func (p Pair) other(node int) int { return p[0] + p[1] - node }

// Round is a set of pairs with no node in common.
type Round struct {
	Pairs []Pair `json:"pairs"`
	// Target is set in a retest. A pair that is below it keeps trying for a while, so that passing noise blames nobody.
	Target float64 `json:"target,omitempty"`
}

// Order is one step of a diagnosis, which all ranks take at once.
type Order struct {
	Test Test `json:"test,omitempty"`
	Round
	// Skip has the nodes that take no further part.
	Skip []int `json:"skip,omitempty"`
	// Under TestRails, each local rank has a round of its own, over the Wave-th of its active rails.
	Wave       int           `json:"wave,omitempty"`
	RailRounds map[int]Round `json:"-"`
}

// Report is one rank's answer to an order.
type Report struct {
	// Computation also carries the rank's own fault, under any test.
	Computation Computation `json:"computation"`
	Pair        Measurement `json:"pair"`
	// Node is a fault that involves the node's GPUs, without singling one out.
	Node    Fault      `json:"node,omitzero"`
	Network string     `json:"network,omitempty"` // that NCCL chose
	GPU     *GPUReport `json:"gpu,omitempty"`
	Copies  []Copy     `json:"copies,omitempty"`
	Soak    *Soak      `json:"soak,omitempty"`
}

// Fault is how a test went wrong, if it did.
type Fault struct {
	// Verdict is undecided for a test that could not be set up, which is no fault of the hardware.
	Verdict spec.Verdict `json:"verdict,omitempty"`
	Detail  string       `json:"detail,omitempty"`
	// Cause is set with undecided, for a diagnosis in which no node can be tested.
	Cause *spec.Cause `json:"cause,omitempty"`
}

func fault(verdict spec.Verdict, format string, args ...any) Fault {
	return Fault{Verdict: verdict, Detail: fmt.Sprintf(format, args...)}
}

// Failed reports whether there is a fault.
func (f Fault) Failed() bool { return f.Verdict != "" && f.Verdict != spec.VerdictPassed }

// Measurement is what a pair's all-reduce showed, in GB/s.
type Measurement struct {
	BusBW float64 `json:"busbw"`
	// Uncrowded estimates the bandwidth had its ranks not waited for a core. It can clear a pair, but never sets a baseline.
	Uncrowded float64 `json:"uncrowded,omitempty"`
	Fault     Fault   `json:"fault,omitzero"`
}

func (m Measurement) potential() float64 { return max(m.BusBW, m.Uncrowded) }

// Computation is one device's result for the fixed arithmetic.
type Computation struct {
	// Model is the same on devices that must agree to the bit, and be about as fast. It is empty if nothing was computed.
	Model  string  `json:"model"`
	Shared bool    `json:"shared,omitempty"` // with other programs, as a CPU is
	GFLOPS float64 `json:"gflops"`
	Digest uint64  `json:"digest"` // of the trained weights
	// These are of a GPU's tensor cores.
	TensorTFLOPS float64 `json:"tensor_tflops,omitempty"`
	TensorDigest uint64  `json:"tensor_digest,omitempty"`
	Fault        Fault   `json:"fault,omitzero"`
}

// GPUReport is what the driver said of a GPU at work, and how much of its memory passed.
type GPUReport struct {
	MemoryBytes  int64  `json:"memory_bytes,omitempty"`
	PCIeWidth    int    `json:"pcie_width,omitempty"`
	PCIeMaxWidth int    `json:"pcie_max_width,omitempty"`
	NVLinksUp    int    `json:"nvlinks_up,omitempty"`
	Switched     bool   `json:"switched,omitempty"`
	NVLinkDomain string `json:"nvlink_domain,omitempty"`
}

// Host is the host's memory, as one end of a copy.
const Host = -1

// Copy is one direction between two of a node's GPUs, by local rank, or between one and the host.
type Copy struct {
	From int     `json:"from"`
	To   int     `json:"to"`
	GBps float64 `json:"gbps"`
	// Route is the same for copies that are wired alike.
	Route   string `json:"route,omitempty"`
	Damaged bool   `json:"damaged,omitempty"`
}
