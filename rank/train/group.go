package train

import (
	"context"

	"ringside/rank/device"
)

// group is the rank's tensor-parallel group. It implements [model.Group].
type group struct {
	sum      func(device.Tensor) error
	err      error
	checksum device.Tensor // of the results of all its sums so far
}

func (g *group) Sum(t device.Tensor) {
	if g.err == nil {
		g.err = g.sum(t)
	}
}

func (e *engine) sumInGroup(ctx context.Context, t device.Tensor) error {
	if err := e.state.SumInGroup(ctx, t); err != nil {
		return err
	}
	size := device.Uint32.Size() // a checksum takes whole words, so it misses the last of an odd number of 16-bit elements
	e.Device.Checksum(e.group.checksum.Buffer, t.Slice(0, t.Len()/size*size))
	return nil
}
