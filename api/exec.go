package api

import (
	"context"
	"net/http"

	"ringside/server/execsession"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

const maxExecSessionBody = 1 << 20

func (e *edge) addExecSessionRoutes() {
	add(e, route{id: "exec", method: http.MethodPost, path: "/runs/{id}/exec", summary: "Start an exec session: a command beside a rank of your own run",
		status: http.StatusCreated, policy: policy{roles: writers, maxBody: maxExecSessionBody}}, e.exec)
	add(e, route{id: "readExec", method: http.MethodGet, path: "/runs/{id}/exec/{guest}", summary: "Wait for an exec session's output, or its end",
		policy: policy{roles: writers}}, e.readExec)
	add(e, route{id: "stopExec", method: http.MethodDelete, path: "/runs/{id}/exec/{guest}", summary: "Stop an exec session",
		policy: policy{roles: writers}}, e.stopExec)
	add(e, route{id: "holdShell", method: http.MethodPut, path: "/runs/{id}/shell/client", summary: "Say that a shell's client is still there",
		policy: policy{roles: writers}, unaudited: true}, e.holdShell)

	add(e, route{id: "spawn", method: http.MethodPost, path: attemptRoot + wire.ExecSessionsPath, policy: policy{roles: workers, maxBody: maxExecSessionBody}}, e.spawn)
	add(e, route{id: "readSpawned", method: http.MethodGet, path: attemptRoot + wire.ExecSessionsPath + "/{guest}", policy: policy{roles: workers}}, e.readSpawned)
	add(e, route{id: "stopSpawned", method: http.MethodDelete, path: attemptRoot + wire.ExecSessionsPath + "/{guest}", policy: policy{roles: workers}}, e.stopSpawned)
}

// ExecSessionReading says which of an exec session's output is wanted.
type ExecSessionReading struct {
	Offset int64 `query:"offset" minimum:"0" doc:"The value of next in the previous answer."`
	WaitMS int32 `query:"wait_ms" minimum:"0" doc:"How long to wait for output, up to 25 s."`
}

func (e *edge) awaitExecSession(ctx context.Context, ref execsession.Ref, in ExecSessionReading) (*body[spec.Guest], error) {
	return reply(execsession.Await(ctx, e.server.Store, ref, in.Offset, longPoll(in.WaitMS)))
}

type execInput struct {
	RunPath
	Body spec.Exec
}

func (e *edge) exec(ctx context.Context, in *execInput) (*body[spec.Guest], error) {
	run, err := e.enterableRun(ctx, in.RunPath)
	if err != nil {
		return nil, err
	}
	return reply(execsession.Exec(ctx, e.server.Store, run.ID, in.Body))
}

// ExecPath names an exec session of a run.
type ExecPath struct {
	RunPath
	ExecSession string `path:"guest"`
}

func (e *edge) findExec(ctx context.Context, in ExecPath) (execsession.Ref, error) {
	run, err := e.enterableRun(ctx, in.RunPath)
	if err != nil {
		return execsession.Ref{}, err
	}
	return store.Get(ctx, e.server.Store, func(r store.Reader) (execsession.Ref, error) { return execsession.Find(r, run.ID, in.ExecSession) })
}

type readExecInput struct {
	ExecPath
	ExecSessionReading
}

func (e *edge) readExec(ctx context.Context, in *readExecInput) (*body[spec.Guest], error) {
	ref, err := e.findExec(ctx, in.ExecPath)
	if err != nil {
		return nil, err
	}
	return e.awaitExecSession(ctx, ref, in.ExecSessionReading)
}

func (e *edge) stopExec(ctx context.Context, in *ExecPath) (*struct{}, error) {
	ref, err := e.findExec(ctx, *in)
	if err != nil {
		return nil, err
	}
	return nil, execsession.Stop(ctx, e.server.Store, ref)
}

func (e *edge) holdShell(ctx context.Context, in *RunPath) (*struct{}, error) {
	run, err := e.privateRun(ctx, *in)
	if err != nil {
		return nil, err
	}
	return nil, e.server.Lifecycle.HoldShell(ctx, run.ID)
}

type spawnInput struct {
	AttemptPath
	Body wire.Spawn
}

func (e *edge) spawn(ctx context.Context, in *spawnInput) (*body[spec.Guest], error) {
	return reply(execsession.Spawn(ctx, e.server.Store, in.Attempt, in.Body))
}

// SpawnedPath names an exec session of the ssh replacement.
type SpawnedPath struct {
	AttemptPath
	ExecSession string `path:"guest"`
}

func (in SpawnedPath) find(r store.Reader) (execsession.Ref, error) {
	attempt, err := r.Attempt(in.Attempt)
	if err != nil {
		return execsession.Ref{}, err
	}
	ref, err := execsession.Find(r, attempt.RunID, in.ExecSession)
	if err != nil {
		return execsession.Ref{}, err
	}
	if ref.AttemptID() != attempt.ID {
		return execsession.Ref{}, newProblem(http.StatusNotFound, "that exec session belongs to another attempt")
	}
	return ref, nil
}

type readSpawnedInput struct {
	SpawnedPath
	ExecSessionReading
}

func (e *edge) readSpawned(ctx context.Context, in *readSpawnedInput) (*body[spec.Guest], error) {
	ref, err := store.Get(ctx, e.server.Store, in.find)
	if err != nil {
		return nil, err
	}
	return e.awaitExecSession(ctx, ref, in.ExecSessionReading)
}

func (e *edge) stopSpawned(ctx context.Context, in *SpawnedPath) (*struct{}, error) {
	ref, err := store.Get(ctx, e.server.Store, in.find)
	if err != nil {
		return nil, err
	}
	return nil, execsession.Stop(ctx, e.server.Store, ref)
}
