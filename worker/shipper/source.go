package shipper

import (
	"context"
	"maps"
	"slices"
	"time"

	"ringside/wire"
	"ringside/worker/batcher"
	"ringside/worker/spool"
	"ringside/worker/wake"
)

// Source is the output of one allocation.
type Source struct {
	shipper        *Shipper
	attemptID, dir string
	drained        wake.Signal // raised once all is stored, after Finish
	hurry          wake.Signal // cuts a pause short

	// The shipper's lock guards these.
	allocation *wire.Allocation  // nil until it is described
	streams    map[int][]*stream // by process
	queue      []*stream         // those that may have something to send, each once
	exited     map[int]bool
	summary    []byte // packed; nil once it is sent
	busy       bool   // it has a turn, or waits for one
	final      bool   // nothing more will be written
	dropped    bool
	err        error // why it cannot be shipped

	// Only the current turn uses these.
	batcher   *batcher.Batcher
	stored    wire.Resume // the last batch that the server confirmed
	notBefore time.Time   // of the next batch, unless it is urgent
}

// Open adds the allocation whose folder is dir.
func (s *Shipper) Open(attemptID, dir string) *Source {
	return &Source{shipper: s, attemptID: attemptID, dir: dir, drained: wake.New(), hurry: wake.New(),
		streams: map[int][]*stream{}, exited: map[int]bool{}}
}

// Describe gives the spec and the processes, which parsing needs. Nothing is sent before the first call.
// The caller must not change the allocation afterwards.
func (s *Source) Describe(allocation *wire.Allocation) {
	s.shipper.mu.Lock()
	defer s.shipper.mu.Unlock()
	s.allocation = allocation
	s.advance()
}

// Wrote says that a process may have new output.
func (s *Source) Wrote(process int) {
	s.shipper.mu.Lock()
	defer s.shipper.mu.Unlock()
	if s.streams[process] == nil {
		for _, name := range []wire.Stream{wire.StreamEvents, wire.StreamMetrics, wire.StreamLog, wire.StreamEnvironment, wire.StreamProbe, wire.StreamLogged} {
			s.streams[process] = append(s.streams[process], &stream{process: process, name: name, dir: spool.Dir(s.dir, process, name)})
		}
	}
	s.enqueue(s.streams[process]...)
	s.advance()
}

// Summarize has a packed [wire.NodeSummary] sent with the next batch, in place of any that is not yet sent.
func (s *Source) Summarize(packed []byte) {
	s.shipper.mu.Lock()
	defer s.shipper.mu.Unlock()
	s.summary = packed
	s.advance()
}

// takeSummary returns the summary that is not yet sent, if there is one.
func (s *Source) takeSummary() []byte {
	s.shipper.mu.Lock()
	defer s.shipper.mu.Unlock()
	summary := s.summary
	s.summary = nil
	return summary
}

// putBackSummary has a summary sent again, unless a newer one is waiting.
func (s *Source) putBackSummary(summary []byte) {
	s.shipper.mu.Lock()
	defer s.shipper.mu.Unlock()
	if s.summary == nil {
		s.summary = summary
	}
}

// Exited says that a process has ended, so that no part of a character at the end of its log is waited for.
func (s *Source) Exited(process int) {
	s.shipper.mu.Lock()
	s.exited[process] = true
	s.shipper.mu.Unlock()
	s.Wrote(process)
}

// Finish says that nothing more will be written.
func (s *Source) Finish() {
	s.shipper.mu.Lock()
	defer s.shipper.mu.Unlock()
	s.final = true
	s.enqueueAll()
	s.hurry.Raise()
	s.advance()
}

// Wait returns, after Finish, once the server has stored all that could be read.
func (s *Source) Wait(ctx context.Context) error {
	select {
	case <-s.drained:
	case <-ctx.Done():
		return ctx.Err()
	}
	s.shipper.mu.Lock()
	defer s.shipper.mu.Unlock()
	for _, streams := range s.streams {
		for _, st := range streams {
			if st.err != nil {
				return st.err
			}
		}
	}
	return s.err
}

// Drop gives up what has not been sent.
func (s *Source) Drop() {
	s.shipper.mu.Lock()
	defer s.shipper.mu.Unlock()
	s.dropped = true
	s.advance()
}

// enqueue needs the lock.
func (s *Source) enqueue(streams ...*stream) {
	for _, st := range streams {
		if !st.queued {
			st.queued = true
			s.queue = append(s.queue, st)
		}
	}
}

// enqueueAll needs the lock.
func (s *Source) enqueueAll() {
	for _, process := range slices.Sorted(maps.Keys(s.streams)) {
		s.enqueue(s.streams[process]...)
	}
}

// advance asks for a turn if there is anything to read, and otherwise ends a wait for the last output. It needs the lock.
func (s *Source) advance() {
	hasWork := (len(s.queue) > 0 || s.summary != nil) && !s.dropped && s.err == nil
	switch {
	case s.busy: // The turn calls this again when it ends.
	case hasWork && s.allocation != nil:
		s.busy = true
		s.shipper.ready = append(s.shipper.ready, s)
		s.shipper.changed.Raise()
	case !hasWork && s.final:
		s.drained.Raise()
	}
}
