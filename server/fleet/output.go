package fleet

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"ringside/wire"
)

// Both bounds are above what a worker sends before it waits for an answer, so output that is slow to store holds up no report.
const (
	maxBatchesInFlight = 4096
	maxRawFrames       = 8
)

// output passes one connection's output to ingest, and answers it.
type output struct {
	link    *link
	tasks   *errgroup.Group
	batches chan struct{} // has a value for each batch in flight

	raw      chan rawFrame // nil until the first raw frame
	unstored []rawFrame
}

func (l *link) newOutput(tasks *errgroup.Group) *output {
	return &output{link: l, tasks: tasks, batches: make(chan struct{}, maxBatchesInFlight)}
}

// takeBatch stores a batch in the background.
func (o *output) takeBatch(ctx context.Context, frame []byte) error {
	batch, err := wire.DecodeBatch(frame)
	if err != nil {
		return fmt.Errorf("%w: %w", errUnreadable, err)
	}
	select {
	case o.batches <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	o.tasks.Go(func() error {
		receipt := o.link.fleet.ingest.Batch(ctx, o.link.hello.Name, batch)
		<-o.batches
		return o.link.send(wire.FromServer{Receipt: &receipt})
	})
	return nil
}

// rawFrame is the output of a worker that sends no batches, on its way to the store.
type rawFrame struct {
	entries []wire.Output
	stored  chan struct{}
}

func (f rawFrame) isStored() bool {
	select {
	case <-f.stored:
		return true
	default:
		return false
	}
}

// takeRaw queues a frame. Raw frames are stored in order, since an answer does not name its frame.
func (o *output) takeRaw(ctx context.Context, entries []wire.Output) error {
	o.unstored = slices.DeleteFunc(o.unstored, rawFrame.isStored)
	if len(entries) == 0 {
		return nil
	}
	if o.raw == nil {
		o.raw = make(chan rawFrame, maxRawFrames)
		o.tasks.Go(func() error { return o.storeRaw(ctx) })
	}
	frame := rawFrame{entries, make(chan struct{})}
	o.unstored = append(o.unstored, frame)
	select {
	case o.raw <- frame:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (o *output) storeRaw(ctx context.Context) error {
	raw := o.link.fleet.ingest.Raw(o.link.hello.Name)
	for {
		select {
		case frame := <-o.raw:
			acks, err := raw.Output(ctx, frame.entries)
			if err != nil {
				return fmt.Errorf("store output: %w", err)
			}
			close(frame.stored)
			if err := o.link.send(wire.FromServer{Acks: acks}); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// awaitRaw keeps the end of an allocation from overtaking its own raw output.
func (o *output) awaitRaw(ctx context.Context, allocations []wire.AllocationStatus) error {
	done := map[string]bool{}
	for _, allocation := range allocations {
		done[allocation.AttemptID] = allocation.Done
	}
	for _, frame := range o.unstored {
		if !slices.ContainsFunc(frame.entries, func(entry wire.Output) bool { return done[entry.AttemptID] }) {
			continue
		}
		select {
		case <-frame.stored:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
