package client

import (
	"context"
	"net/http"
	"net/url"

	"ringside/spec"
)

// Quotas lists users' quotas, and the slots that they hold.
func (c *Client) Quotas(ctx context.Context) (spec.QuotaList, error) {
	return get[spec.QuotaList](ctx, c, "/quotas", nil)
}

// SetQuota limits the slots that a user's runs hold at once.
func (c *Client) SetQuota(ctx context.Context, user string, slots int) error {
	_, err := send[struct{}](ctx, c, http.MethodPut, "/quotas/"+url.PathEscape(user), nil, spec.QuotaLimit{Slots: slots})
	return err
}

// DeleteQuota lifts a user's limit.
func (c *Client) DeleteQuota(ctx context.Context, user string) error {
	return c.delete(ctx, "/quotas/"+url.PathEscape(user))
}
