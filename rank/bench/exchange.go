package bench

import (
	"context"
	"fmt"
	"slices"

	"ringside/rank/collective"
	"ringside/rank/device"
)

// maxRecordBytes bounds the record that one rank contributes to an exchange.
const maxRecordBytes = 256

// exchange lets ranks pass each other their results. It uses only all-reduce, so that
// with a hierarchical communicator only the leaders' traffic crosses between groups.
type exchange struct {
	memory device.Memory
	world  collective.Communicator
	buffer device.Buffer
}

func newExchange(memory device.Memory, ranks int) (exchange, error) {
	buffer, err := memory.Alloc(ranks * maxRecordBytes)
	if err != nil {
		return exchange{}, fmt.Errorf("allocate for the ranks' results: %w", err)
	}
	return exchange{memory: memory, buffer: buffer}, nil
}

// gather returns every rank's record, in rank order. All records have the same length.
func (e *exchange) gather(ctx context.Context, record []byte) ([][]byte, error) {
	all := make([]byte, e.world.Size()*len(record))
	copy(all[e.world.Rank()*len(record):], record)
	e.memory.Upload(e.buffer, all)
	if err := e.add(ctx, len(all)); err != nil {
		return nil, err
	}
	if err := e.memory.Download(ctx, all, e.buffer); err != nil {
		return nil, err
	}
	return slices.Collect(slices.Chunk(all, len(record))), nil
}

// barrier returns once every rank has called it, and this rank's device is idle.
func (e *exchange) barrier(ctx context.Context) error { return e.add(ctx, 1) }

// add sums the buffer's first bytes over all ranks.
func (e *exchange) add(ctx context.Context, bytes int) error {
	part := e.buffer.Slice(0, bytes)
	return collective.Perform(ctx, e.world, collective.Call{Kind: collective.AllReduce, Send: part, Recv: part, Count: bytes, Type: device.Uint8})
}
