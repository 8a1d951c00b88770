package fleet

import (
	"context"
	"fmt"
	"slices"

	"ringside/wire"
)

// outputFrames is more than a worker sends before it waits for an acknowledgement, so output that is slow to store holds up no report.
const outputFrames = 8

// outputFrame is output on its way to the store.
type outputFrame struct {
	entries []wire.Output
	stored  chan struct{}
}

func (f outputFrame) isStored() bool {
	select {
	case <-f.stored:
		return true
	default:
		return false
	}
}

// awaitOutput keeps the end of an allocation from overtaking its own output.
func awaitOutput(ctx context.Context, frames []outputFrame, allocations []wire.AllocationStatus) error {
	done := map[string]bool{}
	for _, allocation := range allocations {
		done[allocation.AttemptID] = allocation.Done
	}
	for _, frame := range frames {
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

func (l *link) storeOutput(ctx context.Context, output <-chan outputFrame) error {
	for {
		select {
		case frame := <-output:
			acks, err := l.fleet.ingest.Output(ctx, l.hello.Name, frame.entries)
			if err != nil {
				return fmt.Errorf("store output: %w", err)
			}
			close(frame.stored)
			if err := l.send(wire.FromServer{Acks: acks}); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
