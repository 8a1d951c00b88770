package api

import (
	"context"
	"net/http"

	"ringside/spec"
	"ringside/store"
)

func (e *edge) addScheduleRoutes() {
	add(e, route{id: "addSchedule", method: http.MethodPost, path: "/schedules", summary: "Add a schedule", status: http.StatusCreated,
		policy: policy{roles: writers, maxBody: spec.MaxSuiteBytes}}, e.addSchedule)
	add(e, route{id: "listSchedules", method: http.MethodGet, path: "/schedules", summary: "List schedules", policy: policy{roles: readers}},
		func(ctx context.Context, _ *struct{}) (*body[spec.ScheduleList], error) {
			return reply(store.Get(ctx, e.server.Store, store.Reader.Schedules))
		})
	add(e, route{id: "deleteSchedule", method: http.MethodDelete, path: "/schedules/{name}", summary: "Remove a schedule", policy: policy{roles: writers}}, e.deleteSchedule)
}

func (e *edge) addSchedule(ctx context.Context, in *body[spec.ScheduleRequest]) (*body[spec.CronSchedule], error) {
	suite, err := e.prepareSuite(ctx, []byte(in.Body.Spec))
	if err != nil {
		return nil, err
	}
	return reply(e.server.Scheduler.AddSchedule(ctx, callOf(ctx).token.UserName, in.Body, suite))
}

type schedulePath struct {
	Name string `path:"name" doc:"The schedule's name."`
}

func (e *edge) deleteSchedule(ctx context.Context, in *schedulePath) (*struct{}, error) {
	return nil, e.server.Store.Write(ctx, func(tx *store.Tx) error {
		schedule, err := tx.Schedule(in.Name)
		if err != nil {
			return err
		}
		if err := checkMayChange(ctx, "schedule", schedule.Name, schedule.UserName); err != nil {
			return err
		}
		return tx.DeleteSchedule(schedule.ID)
	})
}
