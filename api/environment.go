package api

import (
	"cmp"
	"context"

	"ringside/spec"
	"ringside/store"
)

type environmentInput struct {
	RunPath
	Rank    int `query:"rank" minimum:"0" maximum:"1000000000"`
	Attempt int `query:"attempt" minimum:"1" maximum:"1000000000" doc:"Default: the current one."`
}

// getEnvironment is for the run's owner only, since the worker's own variables may hold credentials.
func (e *edge) getEnvironment(ctx context.Context, in *environmentInput) (*body[spec.Environment], error) {
	run, err := e.ownRun(ctx, in.RunPath)
	if err != nil {
		return nil, err
	}
	environment, err := store.Get(ctx, e.server.Store, func(r store.Reader) (spec.Environment, error) {
		attempt, err := r.AttemptOf(run.ID, cmp.Or(in.Attempt, run.Attempt))
		if err != nil {
			return spec.Environment{}, err
		}
		return r.Environment(attempt, in.Rank)
	})
	if err != nil {
		return nil, err
	}
	return reply(environment, e.revealSubmitEnv(ctx, run, environment.Variables))
}

// revealSubmitEnv puts the submitted values in the place of their masks, for the run's owner alone.
func (e *edge) revealSubmitEnv(ctx context.Context, run *store.Run, variables map[string]string) error {
	if callOf(ctx).token.UserName != run.UserName {
		return nil
	}
	submitted, err := e.server.Secrets.SubmitEnv(ctx, run.UserName, run.Spec.SubmitEnv)
	if err != nil {
		return err
	}
	for name, value := range submitted {
		if variables[name] == spec.PrivateMask {
			variables[name] = value
		}
	}
	return nil
}
