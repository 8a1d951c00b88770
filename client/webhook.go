package client

import (
	"context"
	"net/http"

	"ringside/spec"
)

// Webhook describes the caller's webhook, if there is one, and what the server allows in one.
func (c *Client) Webhook(ctx context.Context) (spec.WebhookSettings, error) {
	return get[spec.WebhookSettings](ctx, c, "/webhook", nil)
}

// SetWebhook sets the caller's webhook. Only its answer has the signing secret.
func (c *Client) SetWebhook(ctx context.Context, webhook spec.WebhookRequest) (spec.Webhook, error) {
	return send[spec.Webhook](ctx, c, http.MethodPut, "/webhook", nil, webhook)
}

// DeleteWebhook removes the caller's webhook.
func (c *Client) DeleteWebhook(ctx context.Context) error { return c.delete(ctx, "/webhook") }

// TestWebhook has the server send the caller's webhook one event. A delivery that fails is a result, and not an error.
func (c *Client) TestWebhook(ctx context.Context) (spec.WebhookTest, error) {
	return post[spec.WebhookTest](ctx, c, "/webhook/test", nil, struct{}{})
}
