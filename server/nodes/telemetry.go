package nodes

import (
	"context"
	"sync"
	"time"

	"ringside/store"
)

// Every sample is kept for recentSampleLife, and the first of each sparseSampleGap for sparseSampleLife.
const (
	recentSampleLife = 2 * time.Hour
	sparseSampleGap  = 5 * time.Minute
	sparseSampleLife = 7 * 24 * time.Hour
)

// telemetryPause lies between two writes of samples, so that thousands of nodes share a few commits a second.
const telemetryPause = 200 * time.Millisecond

// sampleQueue holds the latest sample of each node until it is stored.
type sampleQueue struct {
	mu     sync.Mutex
	byNode map[string]map[string]float64
	filled chan struct{}
}

func newSampleQueue() *sampleQueue {
	return &sampleQueue{byNode: map[string]map[string]float64{}, filled: make(chan struct{}, 1)}
}

func (q *sampleQueue) add(node string, readings map[string]float64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.byNode[node] = readings
	select {
	case q.filled <- struct{}{}:
	default:
	}
}

func (q *sampleQueue) take() map[string]map[string]float64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken := q.byNode
	q.byNode = map[string]map[string]float64{}
	return taken
}

// AddTelemetry queues what a node's worker has measured, for [Registry.StoreTelemetry].
func (r *Registry) AddTelemetry(node string, readings map[string]float64) {
	r.samples.add(node, readings)
}

// StoreTelemetry stores queued samples until ctx ends. Every server runs it.
func (r *Registry) StoreTelemetry(ctx context.Context) {
	for {
		select {
		case <-r.samples.filled:
		case <-ctx.Done():
			return
		}
		samples := r.samples.take()
		err := r.store.Write(ctx, func(tx *store.Tx) error { return storeSamples(tx, samples) })
		if err != nil && ctx.Err() == nil && !store.IsAway(err) {
			r.log.Warn("could not store telemetry", "nodes", len(samples), "error", err)
		}
		select {
		case <-time.After(telemetryPause):
		case <-ctx.Done():
			return
		}
	}
}

func storeSamples(tx *store.Tx, samples map[string]map[string]float64) error {
	gapStart := store.TimeOf(tx.Now.Time().Truncate(sparseSampleGap))
	for node, readings := range samples {
		sampled, err := tx.HasSampleSince(node, gapStart)
		if err != nil {
			return err
		}
		life := sparseSampleLife
		if sampled {
			life = recentSampleLife
		}
		if err := tx.AddSample(node, readings, life); err != nil {
			return err
		}
	}
	return nil
}
