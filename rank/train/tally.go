package train

import (
	"context"
	"math"

	"ringside/rank/collective"
	"ringside/rank/device"
)

// tally holds a step's scalars on the device, so that one reduction agrees on
// them and one download fetches them. They are float64, which also counts exactly:
//
//	this rank's   loss, and the non-finite gradient elements of each tensor
//	all ranks'    the same, summed
//	              the sum of the reduced gradient's squares
type tally struct {
	memory  device.Memory
	tensors int
	all     device.Buffer
	host    []float64
}

func newTally(memory device.Memory, tensors int) (*tally, error) {
	t := &tally{memory: memory, tensors: tensors, host: make([]float64, 2*(1+tensors)+1)}
	return t, allocate(memory, len(device.BytesOf(t.host)), &t.all)
}

func (t *tally) slice(first, count int) device.Buffer {
	return t.all.Slice(first*device.Float64.Size(), count*device.Float64.Size())
}

func (t *tally) loss() device.Buffer    { return t.slice(0, 1) }
func (t *tally) counts() device.Buffer  { return t.slice(1, t.tensors) }
func (t *tally) squares() device.Buffer { return t.slice(len(t.host)-1, 1) }

func (t *tally) reduction() collective.Call {
	n := 1 + t.tensors
	return collective.Call{Kind: collective.AllReduce, Send: t.slice(0, n), Recv: t.slice(n, n), Count: n, Type: device.Float64}
}

// read waits for the device. The result is valid until the next call.
func (t *tally) read(ctx context.Context) (scalars, error) {
	err := t.memory.Download(ctx, device.BytesOf(t.host), t.all)
	n := 1 + t.tensors
	return scalars{
		local:   sums{loss: t.host[0], counts: t.host[1:n]},
		global:  sums{loss: t.host[n], counts: t.host[n+1 : 2*n]},
		squares: t.host[2*n],
	}, err
}

// scalars is a tally on the host.
type scalars struct {
	local, global sums
	squares       float64
}

// finite is the step's verdict. It reads only reduced values, so every rank reaches the same.
func (s scalars) finite() bool {
	return s.global.nonfinite() == 0 && isFinite(s.global.loss) && isFinite(s.squares)
}

type sums struct {
	loss   float64
	counts []float64 // of each tensor's non-finite gradient elements
}

func (s sums) nonfinite() (total float64) {
	for _, count := range s.counts {
		total += count
	}
	return total
}

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
