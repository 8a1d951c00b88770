package shipper

import (
	"context"
	"fmt"
	"sync"

	"ringside/wire"
)

// Link is a [Server] for a session that has one writer and one reader.
// The writer sends what Batches and Output give, and the reader passes each message to Deliver.
type Link struct {
	// Batches has binary frames, and Output the entries of [wire.FromWorker.Output].
	Batches chan []byte
	Output  chan []wire.Output

	revision int
	// rawTurn is held from the sending of raw output to its answer, since an answer does not name its frame.
	rawTurn sync.Mutex
	acks    chan []wire.Ack

	mu       sync.Mutex
	receipts map[string]chan wire.Receipt // by attempt, while a batch is in flight
}

// NewLink prepares for a server that has sent this welcome.
func NewLink(welcome *wire.Welcome) *Link {
	return &Link{Batches: make(chan []byte), Output: make(chan []wire.Output), revision: welcome.Revision,
		acks: make(chan []wire.Ack, 1), receipts: map[string]chan wire.Receipt{}}
}

// Deliver takes any answer that a message holds. It does not block.
func (l *Link) Deliver(message wire.FromServer) {
	if len(message.Acks) > 0 {
		offer(l.acks, message.Acks)
	}
	if message.Receipt == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	offer(l.receipts[message.Receipt.AttemptID], *message.Receipt)
}

// offer drops an answer that nothing waits for.
func offer[T any](to chan<- T, answer T) {
	select {
	case to <- answer:
	default:
	}
}

// TakesBatches implements [Server].
func (l *Link) TakesBatches() bool { return l.revision >= wire.RevisionBatches }

// TakesProbe implements [Server].
func (l *Link) TakesProbe() bool { return l.revision >= wire.RevisionProbe }

// SendBatch implements [Server].
func (l *Link) SendBatch(ctx context.Context, attemptID string, frame []byte) (wire.Receipt, error) {
	answer := make(chan wire.Receipt, 1)
	l.mu.Lock()
	l.receipts[attemptID] = answer
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.receipts, attemptID)
	}()
	return exchange(ctx, l.Batches, frame, answer)
}

// SendOutput implements [Server].
func (l *Link) SendOutput(ctx context.Context, entries []wire.Output) ([]wire.Ack, error) {
	l.rawTurn.Lock()
	defer l.rawTurn.Unlock()
	acks, err := exchange(ctx, l.Output, entries, l.acks)
	if err != nil {
		return nil, err
	}
	if len(acks) != len(entries) {
		return nil, fmt.Errorf("the server acknowledged %d entries of a frame with %d", len(acks), len(entries))
	}
	return acks, nil
}

func exchange[Frame, Answer any](ctx context.Context, send chan<- Frame, frame Frame, answers <-chan Answer) (Answer, error) {
	var none Answer
	select {
	case send <- frame:
	case <-ctx.Done():
		return none, ctx.Err()
	}
	select {
	case answer := <-answers:
		return answer, nil
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
