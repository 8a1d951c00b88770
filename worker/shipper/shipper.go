// Package shipper sends spooled output to the server, by offset. Streams with
// something to send take turns, and what was not acknowledged on one connection
// is sent again on the next.
package shipper

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"ringside/wire"
	"ringside/worker/spool"
)

const (
	// window is how many frames may await their acknowledgement.
	window = 4
	// frameBytes is well under the protocol's bound, so that on a slow link a
	// report or a heartbeat does not wait long behind a frame.
	frameBytes = 256 << 10
	// minTurnBytes is the least that a stream may send in its turn.
	minTurnBytes = 8 << 10
)

// Shipper holds the streams of all of a worker's allocations.
type Shipper struct {
	log  *slog.Logger
	wake chan struct{}

	mu    sync.Mutex
	queue []*stream // those that may have something to send, each once
}

// New returns a shipper with no streams.
func New(log *slog.Logger) *Shipper { return &Shipper{log: log, wake: make(chan struct{}, 1)} }

// entry is one [wire.Output] that awaits its acknowledgement.
type entry struct {
	stream *stream
	offset int64
}

// Ship works for one connection, until ctx ends. Only one may run at a time.
func (s *Shipper) Ship(ctx context.Context, frames chan<- []wire.Output, acks <-chan []wire.Ack) error {
	var unacked [][]entry // oldest first
	defer func() { s.rewind(unacked) }()
	var frame []wire.Output
	for {
		if frame == nil && len(unacked) < window {
			var entries []entry
			if frame, entries = s.nextFrame(); frame != nil {
				unacked = append(unacked, entries)
			}
		}
		send := frames
		if frame == nil {
			send = nil
		}
		select {
		case send <- frame:
			frame = nil
		case answer := <-acks:
			if len(unacked) == 0 || len(answer) != len(unacked[0]) {
				return fmt.Errorf("the server acknowledged %d entries of output, which matches no frame", len(answer))
			}
			for i, e := range unacked[0] {
				s.acknowledge(e.stream, answer[i].Offset)
			}
			unacked = unacked[1:]
		case <-s.wake:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// nextFrame gives each waiting stream a turn, until the frame is full.
func (s *Shipper) nextFrame() (frame []wire.Output, entries []entry) {
	s.mu.Lock()
	waiting := len(s.queue)
	s.mu.Unlock()
	turn := max(minTurnBytes, frameBytes/max(waiting, 1))
	for room := frameBytes; waiting > 0 && room >= turn; waiting-- {
		st, final, dropped := s.pop()
		var chunk spool.Chunk
		var err error
		if !dropped {
			// A long event may overfill the frame, up to the protocol's bound.
			chunk, err = st.read(turn, wire.MaxOutputBytes-(frameBytes-room), final)
		}
		if err != nil {
			s.log.Error("cannot read a process's output", "error", err)
		}
		s.mu.Lock()
		st.err = err
		if chunk.More {
			s.enqueue(st)
		}
		if len(chunk.Data) == 0 {
			st.source.release()
		}
		s.mu.Unlock()
		if len(chunk.Data) > 0 {
			position := wire.Position{AttemptID: st.source.attemptID, Process: st.process, Stream: st.name, Offset: chunk.Offset}
			frame = append(frame, wire.Output{Position: position, Data: chunk.Data})
			entries = append(entries, entry{st, chunk.Offset})
			room -= len(chunk.Data)
		} else if chunk.More && frame != nil {
			s.moveToFront(st) // its event needs a frame to itself
			break
		}
	}
	return frame, entries
}

// enqueue needs the lock.
func (s *Shipper) enqueue(st *stream) {
	if !st.queued {
		st.queued = true
		st.source.busy++
		s.queue = append(s.queue, st)
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// pop takes the first stream, whose source stays busy until the caller releases it.
func (s *Shipper) pop() (st *stream, final, dropped bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	st, s.queue[0], s.queue = s.queue[0], nil, s.queue[1:]
	st.queued = false
	return st, st.source.final || st.source.exited[st.process], st.source.dropped
}

func (s *Shipper) moveToFront(st *stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, other := range s.queue {
		if other == st {
			copy(s.queue[1:i+1], s.queue[:i])
			s.queue[0] = st
			return
		}
	}
}

func (s *Shipper) acknowledge(st *stream, offset int64) {
	st.acked, st.next = max(st.acked, offset), max(st.next, offset)
	if st.acked/spool.SegmentBytes > st.released/spool.SegmentBytes {
		st.released = st.acked
		if err := spool.Release(st.dir, st.acked); err != nil {
			s.log.Warn("cannot delete output that the server has", "error", err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	st.source.release()
}

func (s *Shipper) rewind(unacked [][]entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entries := range unacked {
		for _, e := range entries {
			e.stream.next = max(min(e.stream.next, e.offset), e.stream.acked)
			s.enqueue(e.stream)
			e.stream.source.release()
		}
	}
}
