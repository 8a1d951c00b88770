package api

import (
	"context"
	"net/http"

	"ringside/server/guests"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

const maxGuestBody = 1 << 20

func (e *edge) addGuestRoutes() {
	add(e, route{id: "exec", method: http.MethodPost, path: "/runs/{id}/exec", summary: "Start a command beside a rank of your own run",
		status: http.StatusCreated, policy: policy{roles: writers, maxBody: maxGuestBody}}, e.exec)
	add(e, route{id: "readExec", method: http.MethodGet, path: "/runs/{id}/exec/{guest}", summary: "Wait for such a command's output, or its end",
		policy: policy{roles: writers}}, e.readExec)
	add(e, route{id: "stopExec", method: http.MethodDelete, path: "/runs/{id}/exec/{guest}", summary: "Stop such a command",
		policy: policy{roles: writers}}, e.stopExec)

	add(e, route{id: "spawn", method: http.MethodPost, path: attemptRoot + wire.GuestsPath, policy: policy{roles: workers, maxBody: maxGuestBody}}, e.spawn)
	add(e, route{id: "readSpawned", method: http.MethodGet, path: attemptRoot + wire.GuestsPath + "/{guest}", policy: policy{roles: workers}}, e.readSpawned)
	add(e, route{id: "stopSpawned", method: http.MethodDelete, path: attemptRoot + wire.GuestsPath + "/{guest}", policy: policy{roles: workers}}, e.stopSpawned)
}

// GuestReading says which of a guest's output is wanted.
type GuestReading struct {
	Offset int64 `query:"offset" minimum:"0" doc:"The next of the answer before."`
	WaitMS int32 `query:"wait_ms" minimum:"0" doc:"How long to wait for news, up to 25 s."`
}

func (e *edge) awaitGuest(ctx context.Context, ref guests.Ref, in GuestReading) (*body[spec.Guest], error) {
	return reply(guests.Await(ctx, e.server.Store, ref, in.Offset, longPoll(in.WaitMS)))
}

type execInput struct {
	RunPath
	Body spec.Exec
}

func (e *edge) exec(ctx context.Context, in *execInput) (*body[spec.Guest], error) {
	run, err := e.ownRun(ctx, in.RunPath)
	if err != nil {
		return nil, err
	}
	return reply(guests.Exec(ctx, e.server.Store, run.ID, in.Body))
}

// ExecPath names a command beside a rank.
type ExecPath struct {
	RunPath
	Guest string `path:"guest"`
}

func (e *edge) findExec(ctx context.Context, in ExecPath) (guests.Ref, error) {
	run, err := e.ownRun(ctx, in.RunPath)
	if err != nil {
		return guests.Ref{}, err
	}
	return store.Get(ctx, e.server.Store, func(r store.Reader) (guests.Ref, error) { return guests.Find(r, run.ID, in.Guest) })
}

type readExecInput struct {
	ExecPath
	GuestReading
}

func (e *edge) readExec(ctx context.Context, in *readExecInput) (*body[spec.Guest], error) {
	ref, err := e.findExec(ctx, in.ExecPath)
	if err != nil {
		return nil, err
	}
	return e.awaitGuest(ctx, ref, in.GuestReading)
}

func (e *edge) stopExec(ctx context.Context, in *ExecPath) (*struct{}, error) {
	ref, err := e.findExec(ctx, *in)
	if err != nil {
		return nil, err
	}
	return nil, guests.Stop(ctx, e.server.Store, ref)
}

type spawnInput struct {
	AttemptPath
	Body wire.Spawn
}

func (e *edge) spawn(ctx context.Context, in *spawnInput) (*body[spec.Guest], error) {
	return reply(guests.Spawn(ctx, e.server.Store, in.Attempt, in.Body))
}

// SpawnedPath names a guest of the ssh replacement.
type SpawnedPath struct {
	AttemptPath
	Guest string `path:"guest"`
}

func (in SpawnedPath) find(r store.Reader) (guests.Ref, error) {
	attempt, err := r.Attempt(in.Attempt)
	if err != nil {
		return guests.Ref{}, err
	}
	ref, err := guests.Find(r, attempt.RunID, in.Guest)
	if err == nil && ref.AttemptID() != attempt.ID {
		err = newProblem(http.StatusNotFound, "that guest is of another attempt")
	}
	return ref, err
}

type readSpawnedInput struct {
	SpawnedPath
	GuestReading
}

func (e *edge) readSpawned(ctx context.Context, in *readSpawnedInput) (*body[spec.Guest], error) {
	ref, err := store.Get(ctx, e.server.Store, in.find)
	if err != nil {
		return nil, err
	}
	return e.awaitGuest(ctx, ref, in.GuestReading)
}

func (e *edge) stopSpawned(ctx context.Context, in *SpawnedPath) (*struct{}, error) {
	ref, err := store.Get(ctx, e.server.Store, in.find)
	if err != nil {
		return nil, err
	}
	return nil, guests.Stop(ctx, e.server.Store, ref)
}
