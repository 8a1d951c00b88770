// Package scheduler takes runs into the queue, and runs the cycle that starts them:
// read what changed, plan with scheduler/placement, and commit the plan after a recheck.
// From its start on, an attempt belongs to scheduler/lifecycle.
package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"ringside/internal/observe"
	"ringside/scheduler/lifecycle"
	"ringside/scheduler/placement"
	"ringside/store"
)

// Config is what a Scheduler works with.
type Config struct {
	Store     *store.Store
	Lifecycle *lifecycle.Manager
	// Server is this server's id.
	Server string
	// Topology is the label of which a run's nodes should share one value.
	Topology string
	// SharedDir, unless it is empty, is where each run gets a lasting folder.
	SharedDir string
	// HalfLife is that of past use in fair share. With 0, only the slots held now count.
	HalfLife time.Duration
	Clock    lifecycle.Clock
	Log      *slog.Logger
}

// Scheduler places queued runs. Its methods, other than Run, may be called from any goroutine.
type Scheduler struct {
	Config

	// settling keeps more than one part of a large group from waiting for the writer at once.
	settling   sync.Mutex
	forecaster forecaster

	// These belong to Run's goroutine.
	view           view
	fairShare      fairShare
	listeningSince time.Time     // from which it has been able to hear from ranks
	planTime       time.Duration // that the last plan took
	explainedAt    time.Time     // when waiting reasons were last rewritten
}

// New returns a server's scheduler, which does nothing until it is run.
func New(config Config) *Scheduler { return &Scheduler{Config: config} }

const (
	maxPlacedPerWrite = 64
	retryAfter        = time.Second
	idleFor           = time.Hour
)

// lead is a write that commits only while this server leads.
func (s *Scheduler) lead(ctx context.Context, apply func(*store.Tx) error) error {
	return s.Store.WriteAsLeader(ctx, s.Server, apply)
}

// Run schedules until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	changed, stop := s.Store.Watch(store.QueueTopic)
	defer stop()
	s.view = view{}
	s.fairShare = fairShare{}
	s.listeningSince = s.Clock.Now()
	for ctx.Err() == nil {
		began := time.Now()
		wait, err := s.cycle(ctx)
		observe.Cycle.Observe(time.Since(began).Seconds())
		if err != nil && ctx.Err() == nil {
			s.Log.Error("scheduling failed, and will be tried again", "error", err)
			wait = retryAfter
			s.listeningSince = s.Clock.Now()
		}
		s.rest(ctx)
		select {
		case <-changed:
		case <-s.Clock.After(wait):
		case <-ctx.Done():
		}
	}
}

// rest follows a slow plan, so that a long queue leaves the CPU to others. Changes that come meanwhile share the next cycle.
func (s *Scheduler) rest(ctx context.Context) {
	const slowPlan = time.Millisecond
	if s.planTime < slowPlan {
		return
	}
	select {
	case <-s.Clock.After(min(2*s.planTime, explainEvery)):
	case <-ctx.Done():
	}
}

func (s *Scheduler) refresh(ctx context.Context) error {
	err := s.Store.View(ctx, func(r store.Reader) error { return s.refreshView(r, &s.view, &s.fairShare) })
	if err != nil {
		return fmt.Errorf("read cluster: %w", err)
	}
	return nil
}

// refreshView brings a view and its fair share up to date.
func (s *Scheduler) refreshView(r store.Reader, v *view, f *fairShare) error {
	err := v.refresh(r)
	if err == nil {
		err = f.refresh(r, v, s.HalfLife, s.Clock.Now())
	}
	if err != nil { // They may be half updated.
		*v = view{}
		*f = fairShare{}
	}
	return err
}

// cycle returns how long the next one can wait if nothing changes.
func (s *Scheduler) cycle(ctx context.Context) (time.Duration, error) {
	if err := s.refreshAndAdmit(ctx); err != nil {
		return 0, err
	}
	now := s.Clock.Now()
	cluster := s.view.snapshot(now, s.listeningSince, s.Topology)
	cluster.Recent = s.fairShare.recent
	plan := placement.Plan(cluster)
	s.planTime = s.Clock.Now().Sub(now)
	released, err := s.releaseSuspects(ctx, cluster, plan)
	if err != nil {
		return 0, err
	}
	if released {
		return s.cycle(ctx)
	}
	for _, d := range plan {
		s.view.runs[d.Run].remember(d, now)
	}
	placeErr := s.commit(ctx, plan)
	nextTest, testErr := s.startTests(ctx, cluster, plan)
	nextExplain, explainErr := s.explain(ctx, s.view.withBarred(plan), now)
	nextTimer, timerErr := s.checkTimers(ctx, now)
	nextRelease := s.view.nextRelease(now, s.listeningSince)
	return min(nextTest, nextExplain, nextTimer, nextRelease), errors.Join(placeErr, testErr, explainErr, timerErr)
}

// checkTimers returns how long until any run's next timer is due.
func (s *Scheduler) checkTimers(ctx context.Context, now time.Time) (time.Duration, error) {
	wait := idleFor
	for _, t := range s.view.runs {
		if err := s.Lifecycle.CheckTimers(ctx, &t.Timers, now, s.listeningSince); err != nil {
			return wait, err
		}
		for _, due := range t.Due() {
			if due.After(now) {
				wait = min(wait, due.Sub(now))
			}
		}
	}
	return wait, nil
}
