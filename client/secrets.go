package client

import (
	"context"
	"net/http"
	"net/url"

	"ringside/spec"
)

// Secrets lists the caller's secrets.
func (c *Client) Secrets(ctx context.Context) (spec.SecretList, error) {
	return get[spec.SecretList](ctx, c, "/secrets", nil)
}

// SetSecret stores one of the caller's secrets.
func (c *Client) SetSecret(ctx context.Context, name, value string) (spec.Secret, error) {
	return send[spec.Secret](ctx, c, http.MethodPut, "/secrets/"+url.PathEscape(name), nil, spec.SecretValue{Value: value})
}

// DeleteSecret deletes one of the caller's secrets.
func (c *Client) DeleteSecret(ctx context.Context, name string) error {
	return c.delete(ctx, "/secrets/"+url.PathEscape(name))
}
