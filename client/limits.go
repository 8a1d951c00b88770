package client

import (
	"context"
	"net/url"

	"ringside/spec"
)

const defaultLimitPath = "/limits/default"

func limitPath(user string) string { return "/limits/users/" + url.PathEscape(user) }

// Limits lists the caps on members' priority, timeout and grace.
func (c *Client) Limits(ctx context.Context) (spec.LimitList, error) {
	return get[spec.LimitList](ctx, c, "/limits", nil)
}

// SetLimit replaces a user's own limit. The default applies to the fields that it leaves out.
func (c *Client) SetLimit(ctx context.Context, user string, limit spec.Limit) error {
	return c.put(ctx, limitPath(user), limit)
}

// DeleteLimit removes a user's own limit.
func (c *Client) DeleteLimit(ctx context.Context, user string) error {
	return c.delete(ctx, limitPath(user))
}

// SetDefaultLimit replaces the limit of all members.
func (c *Client) SetDefaultLimit(ctx context.Context, limit spec.Limit) error {
	return c.put(ctx, defaultLimitPath, limit)
}

// DeleteDefaultLimit lifts the limit of all members. Users' own limits stay.
func (c *Client) DeleteDefaultLimit(ctx context.Context) error {
	return c.delete(ctx, defaultLimitPath)
}
