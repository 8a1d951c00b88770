package spec

import (
	"cmp"
	"strings"
)

// Collective names what a benchmark measures.
type Collective string

// The collectives of nccl-tests, and two functional tests.
const (
	AllReduce     Collective = "all_reduce"
	AllGather     Collective = "all_gather"
	ReduceScatter Collective = "reduce_scatter"
	Reduce        Collective = "reduce"
	Broadcast     Collective = "broadcast"
	AllToAll      Collective = "alltoall"
	Gather        Collective = "gather"
	Scatter       Collective = "scatter"
	SendRecv      Collective = "sendrecv"
	Ring          Collective = "ring"
	Transfer      Collective = "transfer"
)

// UnmarshalText also takes the name of nccl-tests' program, such as all_reduce_perf.
func (c *Collective) UnmarshalText(text []byte) error {
	*c = Collective(strings.TrimSuffix(string(text), "_perf"))
	return nil
}

// All is the dtype or op with which a benchmark sweeps every one in turn.
const All = "all"

// Bench describes a sweep over message sizes. Its keys are nccl-tests' flags.
type Bench struct {
	Collective Collective `json:"collective,omitempty" enum:"all_reduce,all_gather,reduce_scatter,reduce,broadcast,alltoall,gather,scatter,sendrecv,ring,transfer" doc:"Default: all_reduce."`
	MinBytes   Size       `json:"min_bytes,omitempty" minimum:"1" doc:"First size (-b). Default: 32M, or max_bytes if that is smaller."`
	MaxBytes   Size       `json:"max_bytes,omitempty" minimum:"1" doc:"Last size (-e). Default: 32M, or min_bytes if that is larger."`
	Factor     int        `json:"factor,omitempty" minimum:"1" maximum:"1048576" doc:"Multiplies the size from row to row (-f). Default: 1, which adds step_bytes instead."`
	StepBytes  Size       `json:"step_bytes,omitempty" minimum:"1" doc:"Added to the size from row to row when factor is 1 (-i). Default: 1M."`
	Iters      int        `json:"iters,omitempty" minimum:"1" maximum:"1000000000" doc:"Timed operations for each size (-n). Default: 20."`
	Warmup     *int       `json:"warmup,omitempty" minimum:"0" maximum:"1000000000" doc:"Untimed operations before the sweep (-w). Default: 1."`
	AggIters   int        `json:"agg_iters,omitempty" minimum:"1" maximum:"1024" doc:"Operations issued together in each iteration (-m). Default: 1."`
	Repeats    int        `json:"repeats,omitempty" minimum:"1" maximum:"1000" doc:"Times that each size's iterations are timed; a rank's time is the median. nccl-tests has no such flag. Default: 1."`
	Cycles     int        `json:"cycles,omitempty" minimum:"1" maximum:"100000" doc:"Times that the whole sweep is run (-N). Default: 1."`
	DType      string     `json:"dtype,omitempty" enum:"int8,uint8,int32,uint32,int64,uint64,half,bfloat16,float,double,all" doc:"Element type (-d). Default: float."`
	Op         string     `json:"op,omitempty" enum:"sum,prod,min,max,avg,all" doc:"Reduction (-o). Default: sum."`
	Root       int        `json:"root,omitempty" minimum:"-1" doc:"Root rank of reduce, broadcast, gather and scatter (-r); -1 takes each in turn. Default: 0."`
	Average    *int       `json:"average,omitempty" minimum:"0" maximum:"3" doc:"Which time a row shows (-a): 0 rank 0's, 1 the mean, 2 the least, 3 the greatest. Default: 1."`
	Check      *bool      `json:"check,omitempty" doc:"Whether results are checked (-c). Default: true."`
}

// maxSweepSizes bounds the rows of one pass, so that a forgotten factor gives an
// error and not a week-long run.
const maxSweepSizes = 20000

// Sizes lists the sweep's message sizes in bytes.
func (b *Bench) Sizes() []int64 {
	var sizes []int64
	for size := b.MinBytes; size <= b.MaxBytes && len(sizes) <= maxSweepSizes; {
		sizes = append(sizes, int64(size))
		if b.Factor == 1 {
			size += b.StepBytes
		} else {
			size *= Size(b.Factor)
		}
	}
	return sizes
}

func (b *Bench) fillDefaults() {
	b.Collective = cmp.Or(b.Collective, AllReduce)
	minBytes := Size(32 << 20)
	maxBytes := Size(32 << 20)
	factor := 1
	iters := 20
	switch b.Collective {
	case Ring:
		minBytes = 5000
		maxBytes = 5000
		iters = 32
	case Transfer:
		minBytes = 512
		maxBytes = 1 << 20
		if b.StepBytes == 0 {
			factor = 2
		}
	}
	b.MaxBytes = cmp.Or(b.MaxBytes, max(b.MinBytes, maxBytes))
	b.MinBytes = cmp.Or(b.MinBytes, min(b.MaxBytes, minBytes))
	b.Factor = cmp.Or(b.Factor, factor)
	if b.Factor == 1 {
		b.StepBytes = cmp.Or(b.StepBytes, 1<<20)
	}
	b.Iters = cmp.Or(b.Iters, iters)
	b.Warmup = cmp.Or(b.Warmup, new(1))
	b.AggIters = cmp.Or(b.AggIters, 1)
	b.Cycles = cmp.Or(b.Cycles, 1)
	b.DType = cmp.Or(b.DType, "float")
	b.Op = cmp.Or(b.Op, "sum")
	b.Average = cmp.Or(b.Average, new(1))
	b.Check = cmp.Or(b.Check, new(true))
}

func (b *Bench) validate(p *problems, ranks int) {
	if b.MinBytes > b.MaxBytes {
		p.add("bench.min_bytes", "%v is more than max_bytes, %v; swap them", b.MinBytes, b.MaxBytes)
	}
	if len(b.Sizes()) > maxSweepSizes {
		p.add("bench.max_bytes", "gives more than %d sizes in steps of %v; set factor: 2, or a larger step_bytes", maxSweepSizes, b.StepBytes)
	}
	if b.Root >= ranks {
		p.add("bench.root", "%d is not one of the run's %d ranks; use 0 to %d", b.Root, ranks, ranks-1)
	}
	if (b.Collective == Ring || b.Collective == Transfer) && ranks == 1 {
		p.add("bench.collective", "%s sends messages between ranks, and the run has one; raise nodes or ranks_per_node", b.Collective)
	}
}
