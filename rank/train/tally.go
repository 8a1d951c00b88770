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
//	each rank's   checksum of its weights
type tally struct {
	tensors                       int
	all, local, global, checksums device.Tensor
	host                          []float64
}

func (t *tally) reserve(a *arena.Arena, tensors, ranks int) {
	n := model.SumCount + 2*tensors
	t.tensors = tensors
	t.all = a.Take(device.Float64, 2*n+ranks)
	t.local = t.all.Part(0, n)
	t.global = t.all.Part(n, n)
	t.checksums = t.all.Part(2*n, ranks)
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
	checksums     []uint64 // nil if none were taken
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
		seen.checksums = device.View[uint64](device.BytesOf(t.host[2*n:]))
	}
	if err := e.state.Call(ctx, calls[:used]...); err != nil {
		return seen, err
	}
	return seen, e.Device.Download(ctx, device.BytesOf(t.host), t.all.Buffer)
}

func total(values []float64) (sum float64) {
	for _, v := range values {
		sum += v
	}
	return sum
}

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// gatherWords returns one word from every rank, in rank order. It is slow, so keep it off the path of every step.
func (e *engine) gatherWords(ctx context.Context, own uint64) ([]uint64, error) {
	e.Device.Upload(e.tally.checksums.Part(e.Job.Rank, 1).Buffer, device.BytesOf([]uint64{own}))
	return e.downloadWords(ctx, e.gatherCall())
}

func (e *engine) gatherCall() collective.Call {
	all := e.tally.checksums
	return collective.Call{Kind: collective.AllGather, Send: all.Part(e.Job.Rank, 1).Buffer, Recv: all.Buffer, Count: 1, Type: device.Uint64}
}

func (e *engine) downloadWords(ctx context.Context, gather collective.Call) ([]uint64, error) {
	if err := e.state.Call(ctx, gather); err != nil {
		return nil, err
	}
	words := make([]uint64, e.state.Ranks)
	return words, e.Device.Download(ctx, device.BytesOf(words), gather.Recv)
}

// gatherFloats is gatherWords for several numbers. It returns each rank's.
func (e *engine) gatherFloats(ctx context.Context, own ...float64) ([][]float64, error) {
	all := make([][]float64, e.state.Ranks)
	for _, value := range own {
		words, err := e.gatherWords(ctx, math.Float64bits(value))
		if err != nil {
			return nil, err
		}
		for rank, word := range words {
			all[rank] = append(all[rank], math.Float64frombits(word))
		}
	}
	return all, nil
}
