package ingest

import (
	"time"
)

const (
	// maxQueuedBytes bounds the compressed batches of one attempt that wait in memory. Beyond it, they wait on their nodes.
	maxQueuedBytes = 64 << 20
	// These keep a commit short.
	maxBatchesPerCommit = 1024
	maxBytesPerCommit   = 8 << 20
)

// queue has the batches of one attempt that wait for a commit. The lock of Ingest guards it.
type queue struct {
	waiting []*delivery
	bytes   int
	urgent  chan struct{} // has a value if one of them should not wait
}

// enqueue reports false if the attempt's queue is full. Each queue has a goroutine, which ends when the queue is empty.
func (in *Ingest) enqueue(d *delivery) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	q := in.queues[d.batch.AttemptID]
	if q == nil {
		q = &queue{urgent: make(chan struct{}, 1)}
		in.queues[d.batch.AttemptID] = q
		go in.drain(d.batch.AttemptID, q)
	}
	if q.bytes >= maxQueuedBytes {
		return false
	}
	q.waiting = append(q.waiting, d)
	q.bytes += d.size()
	if d.batch.Urgent {
		select {
		case q.urgent <- struct{}{}:
		default:
		}
	}
	return true
}

// drain commits an attempt's batches, one group after another.
func (in *Ingest) drain(attemptID string, q *queue) {
	a := in.recall(attemptID)
	backlog := false
	for !in.closeIfEmpty(attemptID, q) {
		if !backlog {
			a.awaitInterval(q.urgent)
		}
		a.committed = time.Now()
		var group []*delivery
		group, backlog = in.nextGroup(q)
		if len(group) > 0 {
			in.storeGroup(a, group)
		}
		for _, d := range group {
			close(d.done)
		}
	}
}

// recall returns what is remembered of an attempt, and forgets the attempts that have gone idle.
func (in *Ingest) recall(attemptID string) *attempt {
	in.mu.Lock()
	defer in.mu.Unlock()
	a, known := in.attempts.Get(attemptID)
	if !known {
		a = &attempt{id: attemptID, nodes: map[string]*node{}, parsers: newParserLimit()}
		in.attempts.Add(attemptID, a)
	}
	a.recalled = time.Now()
	for {
		_, oldest, _ := in.attempts.GetOldest()
		if time.Since(oldest.recalled) < cacheLife {
			return a
		}
		in.attempts.RemoveOldest()
	}
}

func (a *attempt) awaitInterval(urgent <-chan struct{}) {
	wait := time.Until(a.committed.Add(commitInterval(len(a.nodes), a.written)))
	select {
	case <-urgent:
	case <-time.After(wait):
	}
}

func (in *Ingest) closeIfEmpty(attemptID string, q *queue) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(q.waiting) > 0 {
		return false
	}
	delete(in.queues, attemptID)
	return true
}

// nextGroup takes and unpacks the batches for one commit. It reports whether it had to leave some.
func (in *Ingest) nextGroup(q *queue) (group []*delivery, backlog bool) {
	for bytes := 0; bytes < maxBytesPerCommit && len(group) < maxBatchesPerCommit; {
		d := in.dequeue(q)
		if d == nil {
			return group, false
		}
		if d.ctx.Err() != nil { // Its node has hung up, and nothing waits for it.
			continue
		}
		group = append(group, d)
		bytes += in.unpack(d)
	}
	return group, true
}

func (in *Ingest) dequeue(q *queue) *delivery {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(q.waiting) == 0 {
		return nil
	}
	d := q.waiting[0]
	q.waiting[0] = nil
	q.waiting = q.waiting[1:]
	q.bytes -= d.size()
	return d
}
