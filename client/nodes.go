package client

import (
	"context"
	"net/http"
	"net/url"

	"ringside/spec"
)

func nodePath(name string) string { return "/nodes/" + url.PathEscape(name) }

// Nodes lists every node, by name.
func (c *Client) Nodes(ctx context.Context) (spec.NodeList, error) {
	list, err := get[spec.NodeList](ctx, c, "/nodes", nil)
	if err != nil {
		return list, err
	}
	for list.Next != "" {
		page, err := get[spec.NodeList](ctx, c, "/nodes", params{}.text("cursor", list.Next).values())
		if err != nil {
			return list, err
		}
		list.Nodes = append(list.Nodes, page.Nodes...)
		list.Next = page.Next
	}
	return list, nil
}

// OfferNodes says which nodes and GPUs a run with that choice of nodes could take whole.
func (c *Client) OfferNodes(ctx context.Context, choice spec.NodeChoice) (spec.NodeOffer, error) {
	return post[spec.NodeOffer](ctx, c, "/node-offers", nil, choice)
}

// Drain keeps new runs off a node. The reason may be empty.
func (c *Client) Drain(ctx context.Context, node, reason string) (spec.Node, error) {
	return call[spec.Node](ctx, c, request{method: http.MethodPost, path: nodePath(node) + "/drain",
		query: params{}.text("reason", reason).values()})
}

// Resume lets a drained node take runs again.
func (c *Client) Resume(ctx context.Context, node string) (spec.Node, error) {
	return post[spec.Node](ctx, c, nodePath(node)+"/resume", nil, nil)
}

// Telemetry reads a node's telemetry of the last hour.
func (c *Client) Telemetry(ctx context.Context, node string) (spec.Telemetry, error) {
	return get[spec.Telemetry](ctx, c, nodePath(node)+"/telemetry", nil)
}

// NodeHistory reads a node's latest drains, findings, blames and runs.
func (c *Client) NodeHistory(ctx context.Context, node string) (spec.NodeHistory, error) {
	return get[spec.NodeHistory](ctx, c, nodePath(node)+"/history", nil)
}

// DeleteNode forgets a node that is lost.
func (c *Client) DeleteNode(ctx context.Context, name string) error {
	return c.delete(ctx, nodePath(name))
}
