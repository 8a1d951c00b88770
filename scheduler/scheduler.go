// Package scheduler decides which run goes where, and moves each run through its
// life: queued, starting, running, stopping, and its end. The database is the
// truth. Every step is one write that rechecks what it relies on.
package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
)

// Scheduler places queued runs and ends those that are out of time. Its methods,
// other than Run, may be called from any goroutine.
type Scheduler struct {
	store *store.Store
	log   *slog.Logger

	// These belong to Run's goroutine.
	requests  map[int64]placement.Request // of the queued runs, so that each spec is read once
	explained time.Time                   // when waiting reasons were last rewritten
}

// New returns a scheduler that does nothing until it is run.
func New(s *store.Store, log *slog.Logger) *Scheduler { return &Scheduler{store: s, log: log} }

const (
	// explainEvery bounds how often a queue's reasons are rewritten: on a busy
	// cluster they change with every run that starts or ends.
	explainEvery = 250 * time.Millisecond
	retryAfter   = time.Second
	idleFor      = time.Hour
)

// Run schedules until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	changed, stop := s.store.Watch(store.QueueTopic)
	defer stop()
	for ctx.Err() == nil {
		wait, err := s.cycle(ctx)
		if err != nil && ctx.Err() == nil {
			s.log.Error("scheduling failed, and will be tried again", "error", err)
			wait = retryAfter
		}
		select {
		case <-changed:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

// cycle returns how long the next one can wait if nothing changes.
func (s *Scheduler) cycle(ctx context.Context) (time.Duration, error) {
	cluster, err := store.Get(ctx, s.store, s.snapshot)
	if err != nil {
		return 0, fmt.Errorf("read cluster: %w", err)
	}
	plan := placement.Plan(cluster.nodes, cluster.queue)
	placeErr := s.place(ctx, cluster, plan)
	nextExplain, explainErr := s.explain(ctx, cluster, plan)
	nextDeadline, expireErr := s.expire(ctx, cluster.attempts)
	return min(nextExplain, nextDeadline), errors.Join(placeErr, explainErr, expireErr)
}

type snapshot struct {
	nodes    []placement.Node
	queue    []placement.Request
	reasons  map[int64]string
	attempts []store.Attempt
}

func (s *Scheduler) snapshot(r store.Reader) (*snapshot, error) {
	attempts, err := r.LiveAttempts()
	if err != nil {
		return nil, err
	}
	cluster := &snapshot{attempts: attempts, reasons: map[int64]string{}}
	waiting, err := r.Queue()
	if err != nil {
		return nil, err
	}
	requests := make(map[int64]placement.Request, len(waiting))
	for _, w := range waiting {
		request, known := s.requests[w.ID]
		if !known {
			run, err := r.Run(w.ID)
			if err != nil {
				return nil, err
			}
			request = placement.Request{Run: run.ID, Nodes: run.Spec.Nodes, SlotsPerNode: run.Spec.RanksPerNode,
				Device: run.Spec.Device, Hosts: run.Spec.Hosts, Selector: run.Spec.Selector}
		}
		requests[w.ID], cluster.reasons[w.ID], cluster.queue = request, w.Reason, append(cluster.queue, request)
	}
	if s.requests = requests; len(waiting) == 0 {
		return cluster, nil
	}
	nodes, err := r.Nodes("", -1)
	for i := range nodes {
		cluster.nodes = append(cluster.nodes, placementNode(&nodes[i]))
	}
	return cluster, err
}

func placementNode(n *store.Node) placement.Node {
	node := placement.Node{Name: n.Name, Device: n.Device, Slots: n.Slots, Free: n.Free(), Labels: n.Labels, Connected: n.Connected}
	if node.State, node.Reason = n.State(); node.Reason == "" && n.Slots == 0 && len(n.Health) > 0 {
		node.Reason = n.Health[0].Detail
	}
	return node
}

// explain stores the reasons that changed. A run's first is never put off.
func (s *Scheduler) explain(ctx context.Context, cluster *snapshot, plan []placement.Decision) (time.Duration, error) {
	wait, due := idleFor, time.Until(s.explained.Add(explainEvery))
	var changed []placement.Decision
	for _, d := range plan {
		switch old := cluster.reasons[d.Run]; {
		case d.Reason == "" || d.Reason == old:
		case due > 0 && old != reasonSubmitted:
			wait = due
		default:
			changed = append(changed, d)
		}
	}
	if len(changed) == 0 {
		return wait, nil
	}
	if due <= 0 {
		s.explained = time.Now()
	}
	return wait, s.store.Write(ctx, func(tx *store.Tx) error {
		for _, d := range changed {
			run, err := tx.Run(d.Run)
			if err == nil && run.State == spec.Queued {
				run.Reason = d.Reason
				err = tx.SaveRun(run)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// expire stops the attempts that are past their deadline.
func (s *Scheduler) expire(ctx context.Context, attempts []store.Attempt) (time.Duration, error) {
	wait := idleFor
	for _, attempt := range attempts {
		if attempt.Deadline == nil || attempt.Outcome != "" {
			continue
		}
		if left := time.Until(attempt.Deadline.Time()); left > 0 {
			wait = min(wait, left)
			continue
		}
		err := s.store.Write(ctx, func(tx *store.Tx) error {
			l, err := loadLife(tx, attempt.ID)
			if err != nil || l.attempt.Outcome != "" {
				return err
			}
			return l.fail(spec.Cause{
				Code:     spec.CauseTimeLimit,
				Evidence: fmt.Sprintf("the run was still going after its timeout of %v", l.run.Spec.Timeout),
				Advice:   "Raise timeout, or read the logs to see where the time went.",
			})
		})
		if err != nil {
			return wait, err
		}
	}
	return wait, nil
}
