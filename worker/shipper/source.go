package shipper

import (
	"bytes"
	"context"

	"ringside/wire"
	"ringside/worker/spool"
)

// Source is the output of one allocation.
type Source struct {
	shipper        *Shipper
	attemptID, dir string
	drained        chan struct{}

	// The shipper's lock guards the rest.
	streams map[int][]*stream // by process
	exited  map[int]bool
	busy    int  // its streams in the queue or being read, and its unacknowledged entries
	final   bool // nothing more will be written
	dropped bool
}

// Open adds the allocation whose folder is dir.
func (s *Shipper) Open(attemptID, dir string) *Source {
	return &Source{shipper: s, attemptID: attemptID, dir: dir, drained: make(chan struct{}, 1), streams: map[int][]*stream{}, exited: map[int]bool{}}
}

// Wrote says that a process may have new output.
func (s *Source) Wrote(process int) {
	s.shipper.mu.Lock()
	defer s.shipper.mu.Unlock()
	if s.streams[process] == nil {
		for _, name := range []wire.Stream{wire.StreamEvents, wire.StreamMetrics, wire.StreamLog, wire.StreamEnvironment} {
			s.streams[process] = append(s.streams[process],
				&stream{source: s, process: process, name: name, dir: spool.Dir(s.dir, process, name)})
		}
	}
	for _, st := range s.streams[process] {
		s.shipper.enqueue(st)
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
	s.busy++ // so that an allocation with no streams drains too
	for _, streams := range s.streams {
		for _, st := range streams {
			s.shipper.enqueue(st)
		}
	}
	s.release()
}

// Wait returns, after Finish, once the server has acknowledged all that could be read.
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
	return nil
}

// Drop gives up what has not been sent.
func (s *Source) Drop() {
	s.shipper.mu.Lock()
	defer s.shipper.mu.Unlock()
	s.dropped = true
}

func (s *Source) release() {
	if s.busy--; s.busy == 0 && s.final {
		select {
		case s.drained <- struct{}{}:
		default:
		}
	}
}

type stream struct {
	source  *Source
	process int
	name    wire.Stream
	dir     string

	// The shipper's lock guards these.
	queued bool
	err    error // of the last read

	// Only Ship uses these offsets.
	next, acked, released int64
}

// read takes the stream's next piece: about turn bytes, or one event of up to most.
func (st *stream) read(turn, most int, final bool) (spool.Chunk, error) {
	chunk, err := spool.Read(st.dir, st.next, turn)
	if err == nil && st.name != wire.StreamLog && chunk.More && !bytes.Contains(chunk.Data, []byte{'\n'}) {
		chunk, err = spool.Read(st.dir, st.next, most)
	}
	if err != nil {
		return spool.Chunk{}, err
	}
	end, whole := chunk.End(), len(chunk.Data)
	if st.name != wire.StreamLog {
		whole = bytes.LastIndexByte(chunk.Data, '\n') + 1
	} else if chunk.More || !final {
		whole = wire.WholeCharacters(chunk.Data)
	}
	// What is cut off before a gap will never be completed, nor does an event grow past its bound.
	hopeless := chunk.Gap || whole == 0 && len(chunk.Data) >= wire.MaxEventBytes
	chunk.Data = chunk.Data[:whole]
	if st.next = chunk.End(); hopeless {
		st.next = end
	}
	return chunk, nil
}
