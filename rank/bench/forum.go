package bench

import (
	"context"
	"fmt"
	"slices"

	"ringside/rank/collective"
	"ringside/rank/device"
)

// maxRecordBytes bounds what one rank shares at a time.
const maxRecordBytes = 256

// forum is how ranks tell each other about the sweep. It uses all-reduce alone, so
// that with hierarchy nothing but the leaders' traffic crosses between groups.
type forum struct {
	memory device.Memory
	world  collective.Communicator
	buffer device.Buffer
}

func newForum(memory device.Memory, ranks int) (forum, error) {
	buffer, err := memory.Alloc(ranks * maxRecordBytes)
	if err != nil {
		return forum{}, fmt.Errorf("allocate for the ranks' results: %w", err)
	}
	return forum{memory: memory, buffer: buffer}, nil
}

// share returns every rank's record, in rank order. All are of one length.
func (f *forum) share(ctx context.Context, record []byte) ([][]byte, error) {
	all := make([]byte, f.world.Size()*len(record))
	copy(all[f.world.Rank()*len(record):], record)
	f.memory.Upload(f.buffer, all)
	if err := f.add(ctx, len(all)); err != nil {
		return nil, err
	}
	if err := f.memory.Download(ctx, all, f.buffer); err != nil {
		return nil, err
	}
	return slices.Collect(slices.Chunk(all, len(record))), nil
}

// barrier returns once every rank has called it, and this rank's device is idle.
func (f *forum) barrier(ctx context.Context) error { return f.add(ctx, 1) }

// add sums the buffer's first bytes over all ranks.
func (f *forum) add(ctx context.Context, bytes int) error {
	part := f.buffer.Slice(0, bytes)
	if err := f.world.Start(ctx, collective.Call{Kind: collective.AllReduce, Send: part, Recv: part, Count: bytes, Type: device.Uint8}); err != nil {
		return err
	}
	return f.world.Wait(ctx)
}
