//go:build cuda

package cuda

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"gorgonia.org/cu"
)

// openStreams counts the process's streams. One that is never closed may hold work that never ends.
var openStreams atomic.Int64

// Stream is a queue of work on the GPU that the calling thread has open. It
// counts what is queued, so that ordering costs nothing when there is nothing new.
type Stream struct {
	stream   cu.Stream
	event    cu.Event // recorded for other streams to wait on
	queued   uint64
	finished uint64             // as far as is known
	followed map[*Stream]uint64 // how much of each other stream this one already waits for
}

// NewStream makes a stream that is ordered against no other.
func NewStream() (*Stream, error) {
	stream, err := cu.MakeStream(cu.NonBlocking)
	if err != nil {
		return nil, explain("create a stream", err)
	}
	openStreams.Add(1)
	event, err := cu.MakeEvent(cu.DisableTiming)
	return &Stream{stream: stream, event: event, followed: map[*Stream]uint64{}}, explain("create an event", err)
}

// Handle is the stream as other CUDA libraries take it. Whoever queues work with it calls Queued.
func (s *Stream) Handle() unsafe.Pointer { return unsafe.Pointer(s.stream.C()) }

// Queued notes that work was added.
func (s *Stream) Queued() { s.queued++ }

// Follow makes work that is queued from now on wait for all that other has so far.
func (s *Stream) Follow(other *Stream) error {
	if s == other || other.queued == max(other.finished, s.followed[other]) {
		return nil
	}
	if err := other.event.Record(other.stream); err != nil {
		return explain("record an event", err)
	}
	s.followed[other] = other.queued
	s.Queued()
	return explain("order one stream after another", s.stream.Wait(other.event, 0))
}

// Idle reports whether all of the stream's work is done.
func (s *Stream) Idle() (bool, error) {
	if s.finished == s.queued {
		return true, nil
	}
	idle, err := ready(s.stream.Query())
	if idle {
		s.finished = s.queued
	}
	return idle, err
}

func ready(query error) (bool, error) {
	if errors.Is(query, cu.NotReady) {
		return false, nil
	}
	return query == nil, explain("run queued work on the GPU", query)
}

// Close does not wait: the driver frees the stream when its work is done.
func (s *Stream) Close() error {
	openStreams.Add(-1)
	return errors.Join(cu.DestroyEvent(&s.event), s.stream.Destroy())
}

// Time calls queue, which adds work to the stream, and then wait. It returns that work's seconds by the GPU's own clock.
func (s *Stream) Time(queue, wait func() error) (float64, error) {
	start, err := s.stamp()
	if err != nil {
		return 0, err
	}
	defer start.Close()
	if err := queue(); err != nil {
		return 0, err
	}
	end, err := s.stamp()
	if err != nil {
		return 0, err
	}
	defer end.Close()
	if err := wait(); err != nil {
		return 0, err
	}
	milliseconds, err := start.event.Elapsed(end.event)
	return max(milliseconds/1e3, 1e-12), explain("read the GPU's clock", err)
}

// stamp is a mark that also notes the time.
func (s *Stream) stamp() (Mark, error) {
	s.Queued()
	return s.mark(cu.DefaultEvent)
}

// Mark is a place in a stream.
type Mark struct{ event cu.Event }

// Mark notes the end of the work queued so far. It delays nothing that follows.
func (s *Stream) Mark() (Mark, error) { return s.mark(cu.DisableTiming) }

func (s *Stream) mark(flags cu.EventFlags) (Mark, error) {
	event, err := cu.MakeEvent(flags)
	if err != nil {
		return Mark{event}, explain("record an event", err)
	}
	return Mark{event}, explain("record an event", event.Record(s.stream))
}

// Passed reports whether the stream has got as far as the mark.
func (m Mark) Passed() (bool, error) { return ready(m.event.Query()) }

// Close frees the mark, whether or not it was passed.
func (m Mark) Close() error { return cu.DestroyEvent(&m.event) }
