package api

import (
	"context"
	"net/http"

	"ringside/server/access"
	"ringside/store"
)

// checkMayChange refuses a caller who is neither the owner nor an admin. kind and id name what is owned.
func checkMayChange(ctx context.Context, kind string, id any, owner string) error {
	if !access.MayChange(callOf(ctx).token, &store.Run{UserName: owner}) {
		return newProblem(http.StatusForbidden, "%s %v belongs to %s; only they or an admin may do that", kind, id, owner)
	}
	return nil
}

// ownRun reads a run that the caller may change.
func (e *edge) ownRun(ctx context.Context, path RunPath) (*store.Run, error) {
	run, err := store.Get(ctx, e.server.Store, path.run)
	if err != nil {
		return nil, err
	}
	if err := checkMayChange(ctx, "run", run.ID, run.UserName); err != nil {
		return nil, err
	}
	return run, nil
}

// enterableRun reads a run in which the caller may start a process. Such a process could print the submitter's environment.
func (e *edge) enterableRun(ctx context.Context, path RunPath) (*store.Run, error) {
	run, err := e.ownRun(ctx, path)
	if err != nil {
		return nil, err
	}
	if run.Spec.SubmitEnv != "" && callOf(ctx).token.UserName != run.UserName {
		return nil, newProblem(http.StatusForbidden, "run %d has the environment of %s, which only they may read; not even an admin may start a process in it", run.ID, run.UserName)
	}
	return run, nil
}

// privateRun refuses even an admin, since a terminal shows what its owner has typed, and a port may have no password.
func (e *edge) privateRun(ctx context.Context, path RunPath) (*store.Run, error) {
	run, err := store.Get(ctx, e.server.Store, path.run)
	if err != nil {
		return nil, err
	}
	if callOf(ctx).token.UserName != run.UserName {
		return nil, newProblem(http.StatusForbidden, "run %d belongs to %s; only they may have a terminal or a tunnel in it", run.ID, run.UserName)
	}
	return run, nil
}
