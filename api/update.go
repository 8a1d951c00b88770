package api

import (
	"context"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"ringside/scheduler/lifecycle"
	"ringside/spec"
)

func (e *edge) addUpdateRoute() {
	add(e, route{id: "updateRun", method: http.MethodPatch, path: "/runs/{id}", summary: "Change a run's priority, timeout, hold, tags or notes",
		policy:  policy{roles: writers},
		request: &huma.RequestBody{Required: true, Content: content(schemaOf[spec.RunUpdate](e), "application/json")},
	}, e.updateRun)
}

func (e *edge) updateRun(ctx context.Context, in *RunPath) (*body[spec.Run], error) {
	run, err := e.ownRun(ctx, *in)
	if err != nil {
		return nil, err
	}
	call := callOf(ctx)
	data, err := io.ReadAll(call.request.Body)
	if err != nil {
		return nil, err
	}
	update, err := spec.ParseRunUpdate(data)
	if err != nil {
		return nil, err
	}
	if err := e.server.Secrets.ConcealUpdate(ctx, call.token.UserName, &update); err != nil {
		return nil, err
	}
	by := lifecycle.Caller{User: call.token.UserName, Admin: call.token.Role == spec.RoleAdmin}
	return reply(e.server.Lifecycle.Update(ctx, run.ID, update, by))
}
