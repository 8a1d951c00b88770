package client

import (
	"context"
	"net/url"

	"ringside/spec"
)

func quotaPath(user string) string { return "/quotas/" + url.PathEscape(user) }

// Quotas lists users' quotas, and what they hold.
func (c *Client) Quotas(ctx context.Context) (spec.QuotaList, error) {
	return get[spec.QuotaList](ctx, c, "/quotas", nil)
}

// SetQuota limits the slots that a user's runs hold at once.
func (c *Client) SetQuota(ctx context.Context, user string, slots int) error {
	return c.put(ctx, quotaPath(user), spec.QuotaLimit{Slots: slots})
}

// ChangeQuota sets or lifts some of a user's limits, and leaves the others.
func (c *Client) ChangeQuota(ctx context.Context, user string, change spec.QuotaChange) error {
	return c.put(ctx, quotaPath(user), change)
}

// DeleteQuota lifts all of a user's limits.
func (c *Client) DeleteQuota(ctx context.Context, user string) error {
	return c.delete(ctx, quotaPath(user))
}
