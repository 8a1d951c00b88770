package spec

import "time"

// Limits that keep a diagnosis's orders and result small.
const (
	MaxDiagnosedNodes = 4096
	MaxThoroughNodes  = 256
)

// MaxSoak bounds diagnose.soak.
const MaxSoak = Duration(7 * 24 * time.Hour)

// Diagnose shapes a diagnosis, or a preflight check.
type Diagnose struct {
	Thorough    bool     `json:"thorough,omitempty" doc:"Measure every pair, in one round fewer than there are nodes. Default: false."`
	Drain       bool     `json:"drain,omitempty" doc:"Drain the suspect nodes; for admins. A preflight check always does. Default: false."`
	Timeout     Duration `json:"timeout,omitempty" doc:"How long a silent pair is waited for. Default: 1m on GPUs, 10s on CPUs."`
	Bytes       Size     `json:"bytes,omitempty" doc:"The size of a pair's all-reduce, and of a GPU's copies. Default: 256M on GPUs, 2M on CPUs."`
	Matrix      int      `json:"matrix,omitempty" minimum:"16" maximum:"16384" doc:"The side of the timed product's matrices. Default: 4096 on GPUs, 256 on CPUs."`
	Memory      Size     `json:"memory,omitempty" doc:"The most of each GPU's memory to test. Default: nearly all that is free."`
	Soak        Duration `json:"soak,omitempty" doc:"Keeps every device under a checked load for this long, and judges its throttling, temperature and error counters. Default: none."`
	InjectWrong *int     `json:"inject_wrong,omitempty" minimum:"0" doc:"A fire drill: this rank miscomputes one weight."`
}

// Drains reports whether the spec can drain nodes on its own terms, which only admins may do.
// That includes a customised preflight check, which could be made to fail on healthy nodes.
func (s *Spec) Drains() bool {
	return s.Diagnose != nil && (s.Diagnose.Drain || s.Preflight && *s.Diagnose != Diagnose{})
}

func (s *Spec) validateDiagnose(p *problems) {
	d := s.Diagnose
	switch {
	case s.Kind == KindDiagnose && s.Preflight:
		p.add("preflight", "is a short diagnosis, and this run is one already; remove it")
	case s.Kind != KindDiagnose && !s.Preflight:
		if d != nil {
			p.add("diagnose", "belongs to kind diagnose or to preflight: true, and this run has neither; remove it")
		}
	case s.Nodes > MaxDiagnosedNodes:
		p.add("nodes", "is %d, and a diagnosis or preflight check takes at most %d; check the cluster in parts", s.Nodes, MaxDiagnosedNodes)
	case d == nil:
	case d.Thorough && s.Nodes > MaxThoroughNodes:
		p.add("diagnose.thorough", "takes at most %d nodes, and the run has %d; check the cluster in parts", MaxThoroughNodes, s.Nodes)
	case d.Bytes != 0 && (d.Bytes < 1<<10 || d.Bytes > 4<<30):
		p.add("diagnose.bytes", "is %v; use from 1K to 4G", d.Bytes)
	case d.Memory != 0 && d.Memory < 1<<20:
		p.add("diagnose.memory", "is %v; use 1M or more", d.Memory)
	case d.Soak != 0 && (d.Soak < Duration(time.Second) || d.Soak > MaxSoak):
		p.add("diagnose.soak", "is %v; use from 1s to %v", d.Soak, MaxSoak)
	case d.Soak != 0 && s.Timeout != 0 && d.Soak >= s.Timeout:
		p.add("diagnose.soak", "is %v, and the run's timeout would end it after %v; raise timeout", d.Soak, s.Timeout)
	case d.InjectWrong != nil && *d.InjectWrong >= s.Ranks():
		p.add("diagnose.inject_wrong", "is %d, and the run's last rank is %d", *d.InjectWrong, s.Ranks()-1)
	}
}

// WholeNodes places a built-in run on every GPU of the nodes or, unless they are GPU nodes, on one CPU slot of each.
func WholeNodes(nodes []Node) []Override { return OfferOf(nodes).Overrides() }

// Suspects is what a diagnosis or a preflight check blames.
type Suspects struct {
	Nodes []string   `json:"nodes"`
	Links [][]string `json:"links" doc:"Each is two nodes that work with others, but not with each other."`
}

// Diagnosis is the evidence of a run of kind diagnose.
type Diagnosis struct {
	Nodes  []NodeVerdict `json:"nodes" doc:"In the order of the run's ranks."`
	Pairs  []PairVerdict `json:"pairs" doc:"The bandwidth matrix, which is symmetric: one entry for each pair of nodes that was measured."`
	Rounds int           `json:"rounds"`
	// TypicalBusBW is what slowness is judged against.
	TypicalBusBW float64        `json:"typical_busbw" doc:"What a healthy pair of this fleet reaches over the network, in GB/s. With several tiers, that of the nearest."`
	Baselines    []PathBaseline `json:"baselines,omitempty" doc:"What pairs were judged against, for each path and tier."`
	Links        []PairVerdict  `json:"links,omitempty" doc:"The pairs that failed over NVLink, or over one rail."`
	Notes        []string       `json:"notes,omitempty" doc:"What was not tested, or could not be judged."`
}

// The paths between two nodes, besides each rail, which is named for its port.
const (
	PathNetwork = "network"
	PathNVLink  = "nvlink"
)

// Tier says how far apart two nodes are. A pair is compared only with pairs of its tier.
type Tier string

// The tiers.
const (
	TierLocal       Tier = "local"
	TierOtherDomain Tier = "other-domain" // of NVLink
	TierOtherZone   Tier = "other-zone"   // which is a value of the topology label
)

// PathBaseline is what a healthy pair reaches over one path.
type PathBaseline struct {
	Path  string  `json:"path" doc:"network, nvlink, or a rail's port."`
	Tier  Tier    `json:"tier" enum:"local,other-domain,other-zone" doc:"Whether the nodes are in different NVLink domains, or differ in the topology label."`
	BusBW float64 `json:"busbw" doc:"In GB/s."`
}

// Verdict is what a diagnosis makes of a node or a pair.
type Verdict string

// The verdicts.
const (
	VerdictPassed    Verdict = "passed"
	VerdictSlow      Verdict = "slow"
	VerdictDead      Verdict = "dead"
	VerdictWrong     Verdict = "wrong"
	VerdictUndecided Verdict = "undecided"
)

// NodeVerdict is one node in a diagnosis.
type NodeVerdict struct {
	Name    string      `json:"name"`
	Verdict Verdict     `json:"verdict" enum:"passed,slow,dead,wrong,undecided" doc:"undecided: something is wrong, and the evidence does not say where."`
	Detail  string      `json:"detail,omitempty"`
	GFLOPS  float64     `json:"gflops" doc:"The matrix product on its slowest device; 0 if there is no figure."`
	GPU     *int        `json:"gpu,omitempty" doc:"The index of the GPU that its worst fault is in."`
	Port    string      `json:"port,omitempty" doc:"The port that its worst fault is in."`
	Notes   []string    `json:"notes,omitempty" doc:"What is worth knowing, and no fault."`
	GPUs    *GPUFigures `json:"gpus,omitempty"`
}

// GPUFigures holds the worst value of each figure among a node's GPUs. Figures that were not measured are left out.
type GPUFigures struct {
	TensorTFLOPS float64 `json:"tensor_tflops,omitempty"`
	MemoryBytes  int64   `json:"memory_bytes,omitempty" doc:"How much memory was tested."`
	HostGBps     float64 `json:"host_gbps,omitempty" doc:"Copies to and from the host, in GB/s."`
	PeerGBps     float64 `json:"peer_gbps,omitempty" doc:"Copies to the node's other GPUs, in GB/s."`
	Celsius      float64 `json:"celsius,omitempty" doc:"The highest temperature during the soak."`
}

// PairVerdict is one cell of the bandwidth matrix.
type PairVerdict struct {
	A       int     `json:"a" doc:"An index into nodes, below b."`
	B       int     `json:"b"`
	BusBW   float64 `json:"busbw" doc:"All-reduce bus bandwidth in GB/s, the best of its measurements; 0 if there is none."`
	Verdict Verdict `json:"verdict" enum:"passed,slow,dead,wrong"`
	Tier    Tier    `json:"tier,omitempty" enum:"local,other-domain,other-zone"`
	Path    string  `json:"path,omitempty" doc:"In links: nvlink, or the rail's port on the first node."`
}
