package ingest

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"ringside/store"
	"ringside/wire"
	"ringside/worker/batcher"
)

const (
	// rawAllocations is how many of a node's allocations keep their parser between frames.
	rawAllocations = 64
	// urgentRawBytes is a frame so full that its worker has more waiting.
	urgentRawBytes = 128 << 10
)

// Raw takes the output of one connection of a worker from before [wire.RevisionBatches].
// It parses on the worker's behalf, with the worker's code, and stores the resulting batches like any others.
type Raw struct {
	ingest      *Ingest
	node        string
	allocations *lru.Cache[string, *rawAllocation] // by attempt
}

type rawAllocation struct {
	batcher   *batcher.Batcher
	processes map[int]store.Process
}

// Raw prepares for the frames of one connection.
func (in *Ingest) Raw(node string) *Raw {
	allocations, _ := lru.New[string, *rawAllocation](rawAllocations) // It fails only for a size below 1.
	return &Raw{ingest: in, node: node, allocations: allocations}
}

// Output stores a frame, and returns an acknowledgement for each entry. While the store is away it keeps trying, until ctx ends.
func (r *Raw) Output(ctx context.Context, outputs []wire.Output) ([]wire.Ack, error) {
	acks := make([]wire.Ack, len(outputs))
	byAttempt := map[string][]wire.Output{}
	for i, output := range outputs {
		acks[i] = output.Position
		acks[i].Offset += int64(len(output.Data))
		byAttempt[output.AttemptID] = append(byAttempt[output.AttemptID], output)
	}
	for attemptID, entries := range byAttempt {
		stored, err := r.storePatiently(ctx, attemptID, entries)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			continue // The attempt is unknown here. The acknowledgement lets the node move on.
		}
		for i, ack := range acks {
			if ack.AttemptID == attemptID {
				acks[i].Offset = max(ack.Offset, stored.NextByte(ack.Process, ack.Stream))
			}
		}
	}
	return acks, nil
}

var errNotStored = errors.New("the batch was not stored")

func (r *Raw) storePatiently(ctx context.Context, attemptID string, entries []wire.Output) (*batcher.Batcher, error) {
	policy := backoff.NewExponentialBackOff()
	policy.InitialInterval = 50 * time.Millisecond
	policy.MaxInterval = 2 * time.Second
	return backoff.Retry(ctx, func() (*batcher.Batcher, error) {
		stored, err := r.storeOnce(ctx, attemptID, entries)
		if err == nil {
			return stored, nil
		}
		r.allocations.Remove(attemptID) // Its parser may be ahead of the store.
		if errors.Is(err, errNotStored) || store.IsTransient(err) {
			return nil, err
		}
		if ctx.Err() == nil && !errors.Is(err, store.ErrNotFound) {
			r.ingest.log.Error("passed over output that cannot be stored", "attempt", attemptID, "node", r.node, "error", err)
		}
		return nil, backoff.Permanent(err)
	}, backoff.WithBackOff(policy), backoff.WithMaxElapsedTime(0))
}

func (r *Raw) storeOnce(ctx context.Context, attemptID string, entries []wire.Output) (*batcher.Batcher, error) {
	allocation, err := r.allocation(ctx, attemptID, entries)
	if err != nil {
		return nil, err
	}
	batch, err := allocation.parse(ctx, entries, r.ingest.recall(attemptID).parsers)
	if err != nil {
		return nil, err
	}
	if batch == nil {
		return allocation.batcher, nil
	}
	if receipt := r.ingest.Batch(ctx, r.node, *batch); receipt.Retry || receipt.Resume != nil {
		return nil, errNotStored
	}
	return allocation.batcher, nil
}

// newParserLimit lets one attempt's nodes parse on half of the cores. They all send just after a commit has
// answered them, and control would otherwise wait for a core behind every one of them.
func newParserLimit() *semaphore.Weighted {
	return semaphore.NewWeighted(int64(max(1, runtime.GOMAXPROCS(0)/2)))
}

// parse returns nil if the entries add nothing.
func (a *rawAllocation) parse(ctx context.Context, entries []wire.Output, parsers *semaphore.Weighted) (*wire.Batch, error) {
	if err := parsers.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer parsers.Release(1)
	size := 0
	for _, entry := range entries {
		if process, isOwn := a.processes[entry.Process]; isOwn {
			a.batcher.Add(entry, batcher.Process{Rank: process.Rank, ExecSession: process.ExecSession != nil})
			size += len(entry.Data)
		}
	}
	if a.batcher.Empty() {
		return nil, nil
	}
	batch, err := a.batcher.Cut()
	if err != nil {
		return nil, err
	}
	batch.Urgent = size >= urgentRawBytes
	return &batch, nil
}

// allocation loads an attempt's state on the node, unless it is at hand and knows the entries' processes.
func (r *Raw) allocation(ctx context.Context, attemptID string, entries []wire.Output) (*rawAllocation, error) {
	allocation, known := r.allocations.Get(attemptID)
	isNew := func(entry wire.Output) bool {
		_, listed := allocation.processes[entry.Process]
		return !listed
	}
	if known && !slices.ContainsFunc(entries, isNew) {
		return allocation, nil
	}
	allocation, err := store.Get(ctx, r.ingest.store, func(reader store.Reader) (*rawAllocation, error) { return r.load(reader, attemptID) })
	if err != nil {
		return nil, err
	}
	r.allocations.Add(attemptID, allocation)
	return allocation, nil
}

func (r *Raw) load(reader store.Reader, attemptID string) (*rawAllocation, error) {
	run, _, err := runOf(reader, attemptID)
	if err != nil {
		return nil, err
	}
	processes, err := processesOf(reader, attemptID, r.node)
	if err != nil {
		return nil, err
	}
	progress, err := reader.Progress(attemptID, r.node)
	if err != nil {
		return nil, err
	}
	parser := batcher.New(attemptID, r.node, &run.Spec, r.ingest.watches)
	err = parser.Resume(wire.Resume{Version: progress.Version, Progress: progress.State})
	return &rawAllocation{batcher: parser, processes: processes}, err
}
