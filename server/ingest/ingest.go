// Package ingest stores what runs produce: logs, events, metrics, artifacts and checkpoints.
// It records what output shows as facts, and never calls the scheduler.
package ingest

import (
	"context"
	"log/slog"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"ringside/internal/observe"
	"ringside/store"
	"ringside/wire"
	"ringside/worker/batcher"
)

// Ingest remembers the nodes and processes of this many attempts between commits, and forgets one that is idle this long.
const (
	cachedAttempts = 4096
	cacheLife      = time.Minute
)

// Ingest takes runs' results into the store.
type Ingest struct {
	runLogQuota int64
	store       *store.Store
	log         *slog.Logger
	watches     *batcher.Watches // for workers that send raw bytes
	attempts    *lru.Cache[string, *attempt]
	senders     senders

	mu     sync.Mutex
	queues map[string]*queue // by attempt, while it has batches to commit
}

// New returns an Ingest over the store, which keeps runLogQuota printed bytes of each run's log.
func New(s *store.Store, runLogQuota int64, log *slog.Logger) *Ingest {
	attempts, _ := lru.New[string, *attempt](cachedAttempts) // It fails only for a size below 1.
	return &Ingest{runLogQuota: runLogQuota, store: s, log: log,
		watches: batcher.NewWatches(), attempts: attempts, queues: map[string]*queue{}}
}

// Batch stores a node's batch, together with the others of its attempt that are waiting.
// It returns once the batch is durable, or says in the receipt what the node should do instead.
func (in *Ingest) Batch(ctx context.Context, node string, batch wire.Batch) wire.Receipt {
	d := &delivery{ctx: ctx, node: node, batch: batch, arrived: time.Now(), done: make(chan struct{})}
	d.receipt = wire.Receipt{AttemptID: batch.AttemptID, Pause: in.senders.pause(node, d.arrived)}
	if !in.enqueue(d) {
		d.receipt.Retry = true
		return d.receipt
	}
	select {
	case <-d.done:
	case <-ctx.Done(): // The commit may still happen. The node then learns of it from its next batch.
		return wire.Receipt{AttemptID: batch.AttemptID, Retry: true}
	}
	if !d.receipt.Retry {
		observe.IngestLag.Observe(time.Since(d.arrived).Seconds())
	}
	return d.receipt
}

// delivery is one batch on its way to the store.
type delivery struct {
	ctx     context.Context //nolint:containedctx // It belongs to the call that waits for done.
	node    string
	batch   wire.Batch
	arrived time.Time

	body    wire.BatchBody
	receipt wire.Receipt
	done    chan struct{} // closed once the receipt is final
}

func (d *delivery) size() int {
	return len(d.batch.Body) + len(d.batch.Progress) + len(d.batch.Summary)
}
