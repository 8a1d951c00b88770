package api

import (
	"context"
	"net/http"

	"ringside/server/execsession"
	"ringside/wire"
)

// addStepRoutes adds what srun and scontrol call from inside a batch job.
func (e *edge) addStepRoutes() {
	add(e, route{id: "startStep", method: http.MethodPost, path: attemptRoot + wire.StepsPath, policy: policy{roles: workers, maxBody: wire.MaxStepBytes}}, e.startStep)
	add(e, route{id: "readStep", method: http.MethodGet, path: attemptRoot + wire.StepsPath + "/{step}", policy: policy{roles: workers}}, e.readStep)
	add(e, route{id: "requeueJob", method: http.MethodPost, path: attemptRoot + wire.RequeuePath, policy: policy{roles: workers}}, e.requeueJob)
}

type startStepInput struct {
	AttemptPath
	WaitMS int32 `query:"wait_ms" minimum:"0"`
	Body   wire.StepRequest
}

func (e *edge) startStep(ctx context.Context, in *startStepInput) (*body[wire.Step], error) {
	return reply(execsession.StartStep(ctx, e.server.Store, e.server.Secrets, in.Attempt, in.Body, longPoll(in.WaitMS)))
}

type readStepInput struct {
	AttemptPath
	Step int `path:"step" minimum:"0"`
}

func (e *edge) readStep(ctx context.Context, in *readStepInput) (*body[wire.TaskExits], error) {
	return reply(execsession.TaskExits(ctx, e.server.Store, in.Attempt, in.Step))
}

func (e *edge) requeueJob(ctx context.Context, in *AttemptPath) (*struct{}, error) {
	return nil, e.server.Lifecycle.RequeueJob(ctx, in.Attempt)
}
