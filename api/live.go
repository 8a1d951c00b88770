package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"ringside/server/results"
	"ringside/spec"
	"ringside/store"
)

func (e *edge) addLiveRoutes() {
	add(e, route{id: "getRankTimes", method: http.MethodGet, path: "/runs/{id}/rank-times", summary: "Read how each rank spends a step, and which is the straggler",
		policy:   policy{roles: readers},
		response: &huma.Response{Description: "OK", Content: content(schemaOf[spec.RankTimes](e), "application/json")},
	}, e.getRankTimes)
	add(e, route{id: "getStacks", method: http.MethodGet, path: "/runs/{id}/stacks", summary: "Read every rank's stack now, with equal ones folded together",
		policy: policy{roles: readers}}, e.getStacks)
	add(e, route{id: "startProfile", method: http.MethodPost, path: "/runs/{id}/profiles", summary: "Record the next steps of your own run with PyTorch's profiler",
		status: http.StatusCreated, policy: policy{roles: writers}}, e.startProfile)
	add(e, route{id: "getProfile", method: http.MethodGet, path: "/runs/{id}/profiles/{profile}", summary: "Wait for a profile's traces",
		policy: policy{roles: readers}}, e.getProfile)
}

// getRankTimes writes its own answer, which viewers of one run share.
func (e *edge) getRankTimes(ctx context.Context, in *AsOf) (*huma.StreamResponse, error) {
	run, err := store.Get(ctx, e.server.Store, in.run)
	if err != nil {
		return nil, err
	}
	encoded, err := e.server.Live.Times(ctx, run, func() (spec.RankTimes, error) { return viewAsOf(ctx, e, *in, results.RankTimes) })
	if err != nil {
		return nil, err
	}
	return raw(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(encoded) // It fails only if the client has gone.
	})
}

func (e *edge) getStacks(ctx context.Context, in *RunPath) (*body[spec.Stacks], error) {
	run, err := store.Get(ctx, e.server.Store, in.run)
	if err != nil {
		return nil, err
	}
	return reply(e.server.Live.Stacks(ctx, run))
}

type startProfileInput struct {
	RunPath
	Body *spec.ProfileRequest
}

func (e *edge) startProfile(ctx context.Context, in *startProfileInput) (*body[spec.Profile], error) {
	run, err := e.ownRun(ctx, in.RunPath)
	if err != nil {
		return nil, err
	}
	var request spec.ProfileRequest
	if in.Body != nil {
		request = *in.Body
	}
	return reply(e.server.Live.StartProfile(ctx, run, request))
}

type getProfileInput struct {
	RunPath
	Profile string `path:"profile" doc:"The profile's id."`
	WaitMS  int32  `query:"wait_ms" minimum:"0" doc:"How long to wait for it to be done, up to 25 s."`
}

func (e *edge) getProfile(ctx context.Context, in *getProfileInput) (*body[spec.Profile], error) {
	run, err := store.Get(ctx, e.server.Store, in.run)
	if err != nil {
		return nil, err
	}
	return reply(e.server.Live.AwaitProfile(ctx, run, in.Profile, longPoll(in.WaitMS)))
}
