// Package shipper sends spooled output to the server. Each allocation has its own batches, one in
// flight at a time, so one run's output never waits for another's. What the server has not
// confirmed on one connection is read from the spool again on the next.
package shipper

import (
	"context"
	"log/slog"
	"sync"

	"ringside/wire"
	"ringside/worker/batcher"
	"ringside/worker/wake"
)

// Shipper holds the output of all of a worker's allocations.
type Shipper struct {
	node    string
	log     *slog.Logger
	watches *batcher.Watches
	changed wake.Signal // raised when ready grows

	// mu also guards the sources and their streams.
	mu    sync.Mutex
	ready []*Source // those that wait for a turn, each once
}

// New returns a shipper with no sources, for the node of that name.
func New(node string, log *slog.Logger) *Shipper {
	return &Shipper{node: node, log: log, watches: batcher.NewWatches(), changed: wake.New()}
}

// Server is one connection, as the shipper sees it. Each call sends a frame and waits for its answer. Calls may overlap.
type Server interface {
	// TakesBatches is false for a server from before [wire.RevisionBatches], which takes only raw output.
	TakesBatches() bool
	// TakesProbe is false for a server from before [wire.RevisionProbe]. It gets no summary, [wire.StreamProbe] or [wire.StreamLogged].
	TakesProbe() bool
	SendBatch(ctx context.Context, attemptID string, frame []byte) (wire.Receipt, error)
	SendOutput(ctx context.Context, entries []wire.Output) ([]wire.Ack, error)
}

// Ship works for one connection, until ctx ends. Only one call may run at a time.
func (s *Shipper) Ship(ctx context.Context, server Server) error {
	var turns sync.WaitGroup
	defer turns.Wait()
	for ctx.Err() == nil {
		for _, source := range s.takeReady() {
			turns.Go(func() { source.takeTurn(ctx, server) })
		}
		select {
		case <-s.changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (s *Shipper) takeReady() []*Source {
	s.mu.Lock()
	defer s.mu.Unlock()
	ready := s.ready
	s.ready = nil
	return ready
}
