package scheduler

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
)

// The order of more than longQueue runs is worked out at most once in reuseFor.
const (
	longQueue = 1000
	reuseFor  = 5 * time.Second
)

// forecaster works out the queue's order on request, from a view of its own. So any server can, and nothing is written.
type forecaster struct {
	sync.Mutex
	view      view
	fairShare fairShare
	latest    *queueOrder
}

// queueOrder is not changed once it is made.
type queueOrder struct {
	madeAt time.Time
	turns  []placement.Turn
	// positions index turns, from 1.
	positions map[int64]int
}

// Queue lists a page of the queued runs that a filter finds, in the order in which they would start.
// Those that wait for other runs follow, and then those that are held.
func (s *Scheduler) Queue(ctx context.Context, filter store.RunFilter, offset, limit int) (spec.RunList, error) {
	order, err := s.queueOrder(ctx)
	if err != nil {
		return spec.RunList{}, fmt.Errorf("read the queue: %w", err)
	}
	return store.Get(ctx, s.Store, func(r store.Reader) (list spec.RunList, err error) {
		page, err := r.QueuedRuns(filter)
		if err != nil {
			return list, err
		}
		slices.SortStableFunc(page, func(a, b store.QueuedRun) int { return order.place(a) - order.place(b) })
		page = page[min(offset, len(page)):]
		if len(page) > limit {
			page = page[:limit]
			list.Next = store.FormatID(int64(offset + limit))
		}
		list.Runs, err = order.describe(r, page)
		if err != nil {
			return list, err
		}
		cursor, err := r.Cursor(store.ClusterStream)
		list.Cursor = store.FormatID(cursor)
		return list, err
	})
}

func (s *Scheduler) queueOrder(ctx context.Context) (*queueOrder, error) {
	f := &s.forecaster
	f.Lock()
	defer f.Unlock()
	if f.latest != nil && len(f.latest.turns) > longQueue && time.Since(f.latest.madeAt) < reuseFor {
		return f.latest, nil
	}
	var backlogs []placement.Backlog
	// A request that is given up half way would cost the next one the whole view.
	err := s.Store.View(context.WithoutCancel(ctx), func(r store.Reader) (err error) {
		f.fairShare.overtaken = nil // The leader counts, so it is read each time.
		if err := s.refreshView(r, &f.view, &f.fairShare); err != nil {
			return err
		}
		backlogs, err = f.view.backlogs(r, s.Clock.Now())
		return err
	})
	if err != nil {
		return nil, err
	}
	cluster := f.view.snapshot(s.Clock.Now(), time.Time{}, s.Topology)
	cluster.Recent = f.fairShare.recent
	order := &queueOrder{turns: placement.Forecast(cluster, backlogs), positions: map[int64]int{}}
	for i, turn := range order.turns {
		order.positions[turn.Run] = i + 1
	}
	order.madeAt = time.Now()
	f.latest = order
	return order, nil
}

func (o *queueOrder) place(run store.QueuedRun) int {
	switch position := o.positions[run.ID]; {
	case run.Held:
		return len(o.turns) + 2
	case position == 0:
		return len(o.turns) + 1
	default:
		return position
	}
}

// describe reads some runs, and keeps their order.
func (o *queueOrder) describe(r store.Reader, page []store.QueuedRun) ([]spec.Run, error) {
	ids := make([]int64, len(page))
	for i, run := range page {
		ids[i] = run.ID
	}
	runs, err := r.RunsNumbered(ids)
	if err != nil {
		return nil, err
	}
	byID := make(map[int64]*store.Run, len(runs))
	for i := range runs {
		byID[runs[i].ID] = &runs[i]
	}
	described := make([]spec.Run, len(ids))
	for i, id := range ids {
		described[i] = byID[id].Summary()
		position := o.positions[id]
		if position == 0 || byID[id].Held() {
			continue
		}
		described[i].QueuePosition = position
		if start := o.turns[position-1].Start; !start.IsZero() {
			described[i].ExpectedStart = new(start.UTC())
		}
	}
	return described, nil
}
