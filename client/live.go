package client

import (
	"context"
	"net/url"

	"ringside/spec"
)

// RankTimes reads how each rank of a run spends a step.
func (c *Client) RankTimes(ctx context.Context, id string) (spec.RankTimes, error) {
	return get[spec.RankTimes](ctx, c, runPath(id)+"/rank-times", nil)
}

// Timeline reads what each attempt of a run has spent its time on.
func (c *Client) Timeline(ctx context.Context, id string) (spec.Timeline, error) {
	return get[spec.Timeline](ctx, c, runPath(id)+"/timeline", nil)
}

// Stacks reads where every rank of a run stands now, or last stood if it has ended. It may take a few seconds.
func (c *Client) Stacks(ctx context.Context, id string) (spec.Stacks, error) {
	return get[spec.Stacks](ctx, c, runPath(id)+"/stacks", nil)
}

// StartProfile has some ranks of a running run record their next steps with PyTorch's profiler.
func (c *Client) StartProfile(ctx context.Context, id string, request spec.ProfileRequest) (spec.Profile, error) {
	return post[spec.Profile](ctx, c, runPath(id)+"/profiles", nil, request)
}

// AwaitProfile returns once a profile is done. It waits out a server that is away, as a stream does.
func (c *Client) AwaitProfile(ctx context.Context, id, profileID string) (spec.Profile, error) {
	path := runPath(id) + "/profiles/" + url.PathEscape(profileID)
	for {
		profile, err := longPoll[spec.Profile](ctx, c, path, params{})
		if err != nil || profile.Done {
			return profile, err
		}
	}
}
