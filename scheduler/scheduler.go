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
	"ringside/store"
	"ringside/verdict"
)

// Scheduler places queued runs and ends those that are out of time. Its methods,
// other than Run, may be called from any goroutine.
type Scheduler struct {
	// Rules overrides what nodes' findings lead to. Set it before any node registers.
	Rules verdict.Rules
	// SharedDir, unless it is empty, is where each run gets a lasting folder. Set it before Run.
	SharedDir string

	store    *store.Store
	server   string
	topology string
	log      *slog.Logger
	layouts  layouts

	// These belong to Run's goroutine.
	view      view
	since     store.Time    // from which it has been able to hear from ranks
	planning  time.Duration // that the last plan took
	explained time.Time     // when waiting reasons were last rewritten
}

// New returns a server's scheduler, which does nothing until it is run. It keeps a run's
// nodes within one value of the label topology where it can.
func New(s *store.Store, server, topology string, log *slog.Logger) *Scheduler {
	return &Scheduler{store: s, server: server, topology: topology, log: log}
}

const (
	// A long queue's reasons change with every run that starts or ends, so only so many are rewritten so often.
	explainEvery = 250 * time.Millisecond
	explainMost  = 32

	maxPlacedPerWrite = 64
	retryAfter        = time.Second
	idleFor           = time.Hour
)

// lead is a write that commits only while this server leads.
func (s *Scheduler) lead(ctx context.Context, apply func(*store.Tx) error) error {
	return s.store.Write(ctx, func(tx *store.Tx) error {
		if err := tx.CheckLeader(s.server); err != nil {
			return err
		}
		return apply(tx)
	})
}

// Run schedules until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	changed, stop := s.store.Watch(store.QueueTopic)
	defer stop()
	for s.view, s.since = (view{}), s.store.Now(); ctx.Err() == nil; {
		wait, err := s.cycle(ctx)
		if err != nil && ctx.Err() == nil {
			s.log.Error("scheduling failed, and will be tried again", "error", err)
			wait, s.since = retryAfter, s.store.Now()
		}
		// Changes that come meanwhile share the next cycle, so that planning a long queue leaves the CPU to others.
		time.Sleep(min(2*s.planning, explainEvery))
		select {
		case <-changed:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

// cycle returns how long the next one can wait if nothing changes.
func (s *Scheduler) cycle(ctx context.Context) (time.Duration, error) {
	if err := s.store.View(ctx, s.view.refresh); err != nil {
		return 0, fmt.Errorf("read cluster: %w", err)
	}
	if err := s.retryDrains(ctx); err != nil {
		return 0, fmt.Errorf("drain nodes: %w", err)
	}
	now := s.store.Now().Time()
	plan := placement.Plan(s.view.snapshot(now, s.topology))
	s.planning = s.store.Now().Time().Sub(now)
	for _, d := range plan {
		s.view.runs[d.Run].remember(d, now)
	}
	placeErr := s.commit(ctx, plan)
	nextExplain, explainErr := s.explain(ctx, plan)
	nextTimer, timerErr := s.runTimers(ctx, now)
	return min(nextExplain, nextTimer), errors.Join(placeErr, explainErr, timerErr)
}
