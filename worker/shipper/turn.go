package shipper

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/batcher"
	"ringside/worker/spool"
)

const (
	// batchBytes of output make a batch full. On a slow link, a report or a heartbeat waits behind one batch.
	batchBytes = 512 << 10
	// minStreamBytes is the least that a stream may put in a batch.
	minStreamBytes = 8 << 10
	// retryAfter is about how long output waits when the server cannot store it.
	retryAfter = time.Second
)

// takeTurn sends one batch and waits for the answer.
func (s *Source) takeTurn(ctx context.Context, server Server) {
	err := s.shipNext(ctx, server)
	if err != nil {
		s.shipper.log.Error("cannot ship an allocation's output", "attempt", s.attemptID, "error", err)
	}
	s.shipper.mu.Lock()
	defer s.shipper.mu.Unlock()
	s.err = err
	s.busy = false
	s.advance()
}

// shipNext returns only an error that trying again would not mend.
func (s *Source) shipNext(ctx context.Context, server Server) error {
	select {
	case <-time.After(time.Until(s.notBefore)):
	case <-s.hurry:
	case <-ctx.Done():
		return nil
	}
	entries, urgent := s.readSpool(server.TakesProbe())
	summary := s.takeSummary()
	if !server.TakesProbe() {
		summary = nil
	}
	switch {
	case len(entries) == 0 && summary == nil:
		return nil
	case server.TakesBatches():
		return s.sendBatch(ctx, server, entries, summary, urgent)
	default:
		s.sendRaw(ctx, server, entries)
		return nil
	}
}

// entry is the next bytes of one stream.
type entry struct {
	wire.Output
	stream *stream
	stamps []spool.Stamp
}

// readSpool gives each waiting stream an equal part of a batch, until that is full.
// The batch is urgent if it leaves output behind, or is the allocation's last.
func (s *Source) readSpool(withProbe bool) (entries []entry, urgent bool) {
	s.shipper.mu.Lock()
	waiting := len(s.queue)
	urgent = s.final
	s.shipper.mu.Unlock()
	part := max(minStreamBytes, batchBytes/max(waiting, 1))
	for room := batchBytes; waiting > 0 && room > 0; waiting-- {
		st, final := s.dequeue()
		if (st.name == wire.StreamProbe || st.name == wire.StreamLogged) && !withProbe {
			continue
		}
		chunk, err := st.read(part, final)
		if err != nil {
			s.shipper.log.Error("cannot read a process's output", "error", err)
		}
		s.shipper.mu.Lock()
		st.err = err
		if chunk.More {
			s.enqueue(st)
		}
		s.shipper.mu.Unlock()
		urgent = urgent || chunk.More
		if len(chunk.Data) > 0 {
			position := wire.Position{AttemptID: s.attemptID, Process: st.process, Stream: st.name, Offset: chunk.Offset}
			entries = append(entries, entry{wire.Output{Position: position, Data: chunk.Data}, st, chunk.Stamps})
			room -= len(chunk.Data)
		}
	}
	return entries, urgent || waiting > 0
}

// dequeue takes the first waiting stream, and says whether it has ended.
func (s *Source) dequeue() (st *stream, final bool) {
	s.shipper.mu.Lock()
	defer s.shipper.mu.Unlock()
	st = s.queue[0]
	s.queue = s.queue[1:]
	st.queued = false
	return st, s.final || s.exited[st.process]
}

func (s *Source) sendBatch(ctx context.Context, server Server, entries []entry, summary []byte, urgent bool) error {
	batch, err := s.parse(entries)
	if err != nil {
		return err
	}
	batch.Urgent = urgent
	batch.Summary = summary
	batch.SentAt = wire.MomentOf(time.Now())
	frame, err := batch.Encode()
	if err != nil {
		return err
	}
	if len(frame) > wire.MaxMessageBytes {
		return fmt.Errorf("a batch of output comes to %d bytes, over the limit of %viB", len(frame), spec.Size(wire.MaxMessageBytes))
	}
	sent := time.Now()
	receipt, err := server.SendBatch(ctx, s.attemptID, frame)
	if err != nil || receipt.Retry || receipt.Resume != nil {
		s.putBackSummary(summary)
	}
	switch {
	case err != nil: // The connection has ended.
		return s.resume(s.stored)
	case receipt.Retry:
		s.notBefore = time.Now().Add(retryAfter/2 + rand.N(retryAfter))
		return s.resume(s.stored)
	case receipt.Resume != nil:
		return s.resume(*receipt.Resume)
	}
	s.stored = wire.Resume{Version: batch.Version, Progress: batch.Progress}
	for _, e := range entries {
		s.confirm(e.stream, s.batcher.NextByte(e.Process, e.Stream))
	}
	if !urgent {
		s.notBefore = sent.Add(receipt.Pause)
	}
	return nil
}

func (s *Source) parse(entries []entry) (wire.Batch, error) {
	s.shipper.mu.Lock()
	allocation := s.allocation
	s.shipper.mu.Unlock()
	if s.batcher == nil {
		s.batcher = batcher.New(s.attemptID, s.shipper.node, &allocation.Spec, s.shipper.watches)
	}
	for _, e := range entries {
		s.batcher.Add(e.Output, describeProcess(allocation, e.Process), e.stamps...)
	}
	return s.batcher.Cut()
}

// describeProcess goes by the number where the assignment leaves a process out: ranks have the first numbers, in order.
func describeProcess(allocation *wire.Allocation, number int) batcher.Process {
	i := slices.IndexFunc(allocation.Processes, func(p wire.Process) bool { return p.ID == number })
	if i < 0 {
		return batcher.Process{Rank: number, ExecSession: len(allocation.Processes) > 0}
	}
	process := allocation.Processes[i]
	return batcher.Process{Rank: process.Rank, ExecSession: process.Role == wire.RoleExec || process.Role == wire.RoleSSH, Task: process.Task}
}

// resume sets the parser and every stream to the end of a batch that the server has.
func (s *Source) resume(from wire.Resume) error {
	if err := s.batcher.Resume(from); err != nil {
		return err
	}
	s.stored = from
	s.shipper.mu.Lock()
	defer s.shipper.mu.Unlock()
	for _, streams := range s.streams {
		for _, st := range streams {
			st.next = s.batcher.NextByte(st.process, st.name)
		}
	}
	s.enqueueAll()
	return nil
}

// sendRaw leaves the parsing to the server, which drops what it already has.
func (s *Source) sendRaw(ctx context.Context, server Server, entries []entry) {
	outputs := make([]wire.Output, len(entries))
	for i, e := range entries {
		outputs[i] = e.Output
	}
	acks, err := server.SendOutput(ctx, outputs)
	for i, e := range entries {
		if err == nil {
			s.confirm(e.stream, acks[i].Offset)
			continue
		}
		e.stream.next = e.Offset
		s.shipper.mu.Lock()
		s.enqueue(e.stream)
		s.shipper.mu.Unlock()
	}
}

func (s *Source) confirm(st *stream, offset int64) {
	if err := st.confirm(offset); err != nil {
		s.shipper.log.Warn("cannot delete output that the server has", "error", err)
	}
}
