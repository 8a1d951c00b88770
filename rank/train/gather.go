package train

import (
	"context"
	"math"

	"ringside/rank/collective"
	"ringside/rank/device"
)

// gatherWords returns one word from every rank, in rank order. It is slow, so keep it off the path of every step.
func (e *engine) gatherWords(ctx context.Context, own uint64) ([]uint64, error) {
	gather := e.gatherCall(1)
	e.Device.Upload(gather.Send, device.BytesOf([]uint64{own}))
	return e.downloadWords(ctx, gather)
}

func (e *engine) gatherCall(words int) collective.Call {
	all := e.tally.checksums.Part(0, words*e.ranks())
	return collective.Call{Kind: collective.AllGather, Send: all.Part(words*e.Job.Rank, words).Buffer, Recv: all.Buffer, Count: words, Type: device.Uint64}
}

func (e *engine) downloadWords(ctx context.Context, gather collective.Call) ([]uint64, error) {
	if err := e.state.Call(ctx, gather); err != nil {
		return nil, err
	}
	words := make([]uint64, gather.Count*e.ranks())
	return words, e.Device.Download(ctx, device.BytesOf(words), gather.Recv)
}

// gatherFloats is gatherWords for several numbers. It returns each rank's.
func (e *engine) gatherFloats(ctx context.Context, own ...float64) ([][]float64, error) {
	all := make([][]float64, e.ranks())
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
