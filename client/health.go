package client

import (
	"context"
	"net/url"

	"ringside/spec"
)

// Telemetry is a node's of the last hour.
func (c *Client) Telemetry(ctx context.Context, node string) (spec.Telemetry, error) {
	return get[spec.Telemetry](ctx, c, "/nodes/"+url.PathEscape(node)+"/telemetry", nil)
}

// NodeHistory is a node's latest drains, findings and runs.
func (c *Client) NodeHistory(ctx context.Context, node string) (spec.NodeHistory, error) {
	return get[spec.NodeHistory](ctx, c, "/nodes/"+url.PathEscape(node)+"/history", nil)
}
