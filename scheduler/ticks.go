package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ringside/scheduler/timetable"
	"ringside/spec"
	"ringside/store"
)

const (
	maxTicksPerRound = 100
	// recheckClock bounds a wait for a tick, since timers miss a suspended machine and a clock that is set.
	recheckClock = time.Minute
)

// RunSchedules takes each schedule's ticks until ctx ends. It is for the leader.
func (s *Scheduler) RunSchedules(ctx context.Context) {
	added, stop := s.Store.Watch(store.ScheduleTopic)
	defer stop()
	for ctx.Err() == nil {
		wait, err := s.takeDueTicks(ctx)
		if err != nil && ctx.Err() == nil {
			s.Log.Error("could not take a schedule's tick, and will try again", "error", err)
			wait = retryAfter
		}
		select {
		case <-added:
		case <-s.Clock.After(wait):
		case <-ctx.Done():
		}
	}
}

// takeDueTicks returns how long the next round can wait if no schedule is added.
func (s *Scheduler) takeDueTicks(ctx context.Context) (time.Duration, error) {
	schedules, err := store.Get(ctx, s.Store, func(r store.Reader) ([]store.Schedule, error) { return r.SoonestSchedules(maxTicksPerRound) })
	if err != nil || len(schedules) == 0 {
		return idleFor, err
	}
	now := s.Clock.Now()
	if wait := schedules[0].NextTick.Time().Sub(now); wait > 0 {
		return min(wait, recheckClock), nil
	}
	var errs []error
	for _, schedule := range schedules {
		if schedule.NextTick.Time().After(now) {
			break
		}
		if err := s.takeTick(ctx, &schedule); err != nil {
			errs = append(errs, fmt.Errorf("schedule %s: %w", schedule.Name, err))
		}
	}
	return 0, errors.Join(errs...)
}

// takeTick submits a schedule's group, or records why not. After an error the tick is still due.
func (s *Scheduler) takeTick(ctx context.Context, due *store.Schedule) error {
	if due.LastGroup != nil && !due.LastState.Ended() {
		return s.recordTick(ctx, due, spec.TickSkipped, fmt.Sprintf("group %d from an earlier tick had not ended", *due.LastGroup))
	}
	err := s.submitTick(ctx, due)
	if err == nil || ctx.Err() != nil || store.IsAway(err) || store.IsFull(err) {
		return err
	}
	s.Log.Warn("a schedule's tick failed", "schedule", due.Name, "error", err)
	return s.recordTick(ctx, due, spec.TickFailed, explainFailure(err))
}

func (s *Scheduler) submitTick(ctx context.Context, due *store.Schedule) error {
	specs, err := store.Get(ctx, s.Store, func(r store.Reader) ([]byte, error) { return r.ScheduleSpecs(due.ID) })
	if errors.Is(err, store.ErrNotFound) { // It has just been removed.
		return nil
	}
	if err != nil {
		return err
	}
	suite, err := parseSuite(specs)
	if err != nil {
		return err
	}
	return s.advance(ctx, due, func(tx *store.Tx, schedule *store.Schedule) error {
		if err := authoriseTick(tx.Reader, schedule, suite); err != nil {
			return err
		}
		group, err := AddGroup(tx, schedule.UserName, suite, "")
		if err != nil {
			return err
		}
		schedule.LastOutcome = spec.TickSubmitted
		schedule.LastReason = ""
		schedule.LastGroup = &group.ID
		schedule.Submitted++
		return nil
	})
}

func (s *Scheduler) recordTick(ctx context.Context, due *store.Schedule, outcome spec.TickOutcome, reason string) error {
	return s.advance(ctx, due, func(_ *store.Tx, schedule *store.Schedule) error {
		schedule.LastOutcome = outcome
		schedule.LastReason = reason
		return nil
	})
}

// advance applies a tick and moves the schedule past all that are due, in one write. So no crash or change of leader
// can repeat a tick. It does nothing if the schedule is gone, or the tick has been taken.
func (s *Scheduler) advance(ctx context.Context, due *store.Schedule, apply func(*store.Tx, *store.Schedule) error) error {
	times, err := timetable.Parse(due.Cron, due.TimeZone)
	if err != nil {
		return err
	}
	return s.lead(ctx, func(tx *store.Tx) error {
		schedule, err := tx.Schedule(due.Name)
		if errors.Is(err, store.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		if schedule.ID != due.ID || schedule.NextTick != due.NextTick {
			return nil
		}
		if err := apply(tx, schedule); err != nil {
			return err
		}
		now := s.Clock.Now()
		if now.Before(due.NextTick.Time()) { // The clock has been set back.
			now = due.NextTick.Time()
		}
		schedule.LastTick = new(store.TimeOf(now))
		schedule.NextTick = store.TimeOf(times.Next(due.NextTick.Time(), now))
		return tx.SaveSchedule(schedule)
	})
}

// authoriseTick gives a suite the rights that the schedule's owner has now, and no more than they added it with.
func authoriseTick(r store.Reader, schedule *store.Schedule, suite *spec.Suite) error {
	roles, err := r.RolesOf(schedule.UserName)
	if err != nil {
		return err
	}
	isAdmin := slices.Contains(roles, spec.RoleAdmin)
	if !isAdmin && !slices.Contains(roles, spec.RoleMember) {
		return spec.InvalidField("", "%s no longer has a token that may submit", schedule.UserName)
	}
	for _, stage := range suite.Stages {
		stage.ByAdmin = schedule.ByAdmin && isAdmin
		if stage.Spec.Drains() && !stage.ByAdmin {
			return spec.InvalidField("", "only an admin may drain nodes or tune a preflight check, and %s is no longer one", schedule.UserName)
		}
	}
	return nil
}

// explainFailure leaves out the lines of faults, which are those of the stored specs and not of the user's file.
func explainFailure(err error) string {
	invalid, ok := errors.AsType[spec.Invalid](err)
	if !ok {
		return "the server could not submit it; its log has the cause"
	}
	var faults []string
	for _, fault := range invalid {
		fault.Line = 0
		faults = append(faults, fault.In(""))
	}
	return strings.Join(faults, "; ")
}
