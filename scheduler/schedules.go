package scheduler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"ringside/scheduler/timetable"
	"ringside/spec"
	"ringside/store"
)

const (
	maxSchedulesPerUser = 100
	maxScheduleName     = 100
)

// AddSchedule stores a schedule that submits a suite as a user. A fault in the request or in a spec is a [spec.Invalid].
func (s *Scheduler) AddSchedule(ctx context.Context, user string, request spec.ScheduleRequest, suite *spec.Suite) (spec.CronSchedule, error) {
	if !validScheduleName(request.Name) {
		return spec.CronSchedule{}, spec.InvalidField("name", "%.100q is not a schedule's name; use up to %d letters, digits, dots, dashes and underscores, "+
			"and start with a letter or a digit", request.Name, maxScheduleName)
	}
	times, err := timetable.Parse(request.Cron, request.TimeZone)
	if err != nil {
		return spec.CronSchedule{}, err
	}
	now := s.Clock.Now()
	schedule := &store.Schedule{Name: request.Name, UserName: user, ByAdmin: suite.Stages[0].ByAdmin,
		Cron: times.Expression, TimeZone: times.Zone.String(), NextTick: store.TimeOf(times.Next(now, now))}
	var specs []*spec.Spec
	for _, stage := range suite.Stages {
		specs = append(specs, &stage.Spec)
	}
	encoded, err := json.Marshal(specs)
	if err != nil {
		return spec.CronSchedule{}, err
	}
	if _, err := parseSuite(encoded); err != nil { // Written out with their defaults, the specs may pass a limit.
		return spec.CronSchedule{}, spec.InvalidField("spec", "cannot be kept in a schedule: %s", explainFailure(err))
	}
	err = s.Store.Write(ctx, func(tx *store.Tx) error {
		if err := checkRoomForSchedule(tx.Reader, schedule); err != nil {
			return err
		}
		if err := checkSuite(tx.Reader, user, suite); err != nil {
			return err
		}
		return tx.AddSchedule(schedule, encoded, specs)
	})
	return schedule.Describe(), err
}

func validScheduleName(name string) bool {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return name != "" && len(name) <= maxScheduleName && strings.Contains(alphanumeric, name[:1]) && strings.Trim(name, alphanumeric+"._-") == ""
}

func checkRoomForSchedule(r store.Reader, schedule *store.Schedule) error {
	other, err := r.Schedule(schedule.Name)
	if err == nil {
		return fmt.Errorf("%s already has a schedule named %s; remove it or use another name; %w", other.UserName, other.Name, store.ErrConflict)
	}
	if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	count, err := r.CountSchedules(schedule.UserName)
	if err != nil {
		return err
	}
	if count >= maxSchedulesPerUser {
		return fmt.Errorf("%s has reached the limit of %d schedules; remove one first; %w", schedule.UserName, maxSchedulesPerUser, store.ErrConflict)
	}
	return nil
}

// checkSuite finds the faults for which [AddGroup] would refuse a suite now.
func checkSuite(r store.Reader, user string, suite *spec.Suite) error {
	for _, stage := range suite.Stages {
		if stage.Spec.SubmitEnv != "" {
			return stage.Errorf("submit_env", "is deleted with its job, so a schedule cannot keep it; remove it, and use env and secrets")
		}
	}
	_, err := vetStages(r, user, suite.Stages, make([]int64, len(suite.Stages)), nil)
	return err
}

func parseSuite(data []byte) (*spec.Suite, error) {
	docs, err := spec.ParseAll(data)
	if err != nil {
		return nil, err
	}
	return spec.NewSuite(docs)
}
