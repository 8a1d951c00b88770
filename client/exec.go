package client

import (
	"context"
	"io"
	"net/url"

	"ringside/spec"
	"ringside/wire"
)

// Exec runs a command beside a running rank, copies its output to out, and returns its exit code.
// It waits out a server that is away, as a stream does. If ctx ends first, it stops the command.
func (c *Client) Exec(ctx context.Context, id string, exec spec.Exec, out io.Writer) (int, error) {
	execSession, err := post[spec.Guest](ctx, c, runPath(id)+"/exec", nil, exec)
	if err != nil {
		return 0, err
	}
	path := runPath(id) + "/exec/" + url.PathEscape(execSession.ID)
	read := func(offset int64) (spec.Guest, error) {
		return longPoll[spec.Guest](ctx, c, path, params{}.number("offset", int(offset)))
	}
	return wire.FollowExecSession(ctx, out, read, func(ctx context.Context) { _ = c.delete(ctx, path) })
}

// Environment reads the variables that a command's rank was started with. Attempt 0 is the current one.
func (c *Client) Environment(ctx context.Context, id string, rank, attempt int) (spec.Environment, error) {
	return get[spec.Environment](ctx, c, runPath(id)+"/environment", params{}.number("rank", rank).number("attempt", attempt).values())
}
