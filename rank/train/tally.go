package train

import (
	"context"
	"math"

	"ringside/rank/collective"
	"ringside/rank/device"
	"ringside/rank/train/arena"
	"ringside/rank/train/model"
)

// tally holds a step's scalars on the device, so that one group of calls agrees on
// them and one download fetches them. Each takes 8 bytes:
//
//	this rank's   sums; and for each tensor, its non-finite gradient elements, and its reduced gradient's squares
//	all ranks'    the same, summed
//	each rank's   checksums
type tally struct {
	tensors                       int
	all, local, global, checksums device.Tensor
	host                          []float64
}

func (t *tally) reserve(a *arena.Arena, tensors, ranks int) {
	n := model.SumCount + 2*tensors
	t.tensors = tensors
	t.all = a.Take(device.Float64, 2*n+checksumWords*ranks)
	t.local = t.all.Part(0, n)
	t.global = t.all.Part(n, n)
	t.checksums = t.all.Part(2*n, checksumWords*ranks)
	t.host = make([]float64, t.all.Count())
}

func (t *tally) sums() device.Buffer   { return t.local.Part(0, model.SumCount).Buffer }
func (t *tally) counts() device.Buffer { return t.local.Part(model.SumCount, t.tensors).Buffer }
func (t *tally) squares() device.Buffer {
	return t.local.Part(model.SumCount+t.tensors, t.tensors).Buffer
}

// scalars is a tally on the host.
type scalars struct {
	local, global totals
	checksums     checksums // empty if none were taken
}

type totals struct{ sums, counts, squares []float64 }

func (t *tally) split(values []float64) totals {
	return totals{values[:model.SumCount], values[model.SumCount:][:t.tensors], values[model.SumCount+t.tensors:][:t.tensors]}
}

// agree sums the ranks' tallies, optionally compares their weights, and waits for
// the device. The result is valid until the next call.
func (e *engine) agree(ctx context.Context, checksum bool) (scalars, error) {
	t, n := &e.tally, e.tally.local.Count()
	calls := [...]collective.Call{{Kind: collective.AllReduce, Send: t.local.Buffer, Recv: t.global.Buffer, Count: n, Type: device.Float64}, {}}
	seen := scalars{local: t.split(t.host), global: t.split(t.host[n:])}
	used := 1
	if checksum {
		calls[1] = e.checksumCall(0, t.tensors)
		used = 2
		seen.checksums = checksums{device.View[uint64](device.BytesOf(t.host[2*n:])), e.state.Places}
	}
	if err := e.state.Call(ctx, calls[:used]...); err != nil {
		return seen, err
	}
	if err := e.Device.Download(ctx, device.BytesOf(t.host), t.all.Buffer); err != nil {
		return seen, err
	}
	// Count once what each rank of a tensor-parallel group has computed.
	for i := range seen.global.sums {
		seen.global.sums[i] /= float64(e.state.Places)
	}
	for i := range seen.global.squares {
		seen.global.squares[i] /= e.copiesInGroup(i)
	}
	return seen, nil
}

// copiesInGroup is how many ranks of a tensor-parallel group hold each element of a tensor.
func (e *engine) copiesInGroup(param int) float64 {
	return float64(e.state.Places / e.model.Params[param].Parts())
}

func total(values []float64) (sum float64) {
	for _, v := range values {
		sum += v
	}
	return sum
}

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
