package api

import (
	"context"
	"net/http"

	"ringside/spec"
)

func (e *edge) addWebhookRoutes() {
	add(e, route{id: "getWebhook", method: http.MethodGet, path: "/webhook", summary: "Describe your webhook, and the hosts that are allowed", policy: policy{roles: writers}},
		func(ctx context.Context, _ *struct{}) (*body[spec.WebhookSettings], error) {
			return reply(e.server.Webhooks.Settings(ctx, callOf(ctx).token.UserName))
		})
	add(e, route{id: "setWebhook", method: http.MethodPut, path: "/webhook", summary: "Set your webhook", policy: policy{roles: writers, maxBody: 16 << 10}},
		func(ctx context.Context, in *body[spec.WebhookRequest]) (*body[spec.Webhook], error) {
			return reply(e.server.Webhooks.Set(ctx, callOf(ctx).token.UserName, in.Body))
		})
	add(e, route{id: "deleteWebhook", method: http.MethodDelete, path: "/webhook", summary: "Remove your webhook", policy: policy{roles: writers}},
		func(ctx context.Context, _ *struct{}) (*struct{}, error) {
			return nil, e.server.Webhooks.Delete(ctx, callOf(ctx).token.UserName)
		})
	add(e, route{id: "testWebhook", method: http.MethodPost, path: "/webhook/test", summary: "Send your webhook a test event", policy: policy{roles: writers}},
		func(ctx context.Context, _ *struct{}) (*body[spec.WebhookTest], error) {
			return reply(e.server.Webhooks.Test(ctx, callOf(ctx).token.UserName))
		})
}
