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
	const waitMS = 20_000
	execSession, err := post[spec.Guest](ctx, c, runPath(id)+"/exec", nil, exec)
	if err != nil {
		return 0, err
	}
	path := runPath(id) + "/exec/" + url.PathEscape(execSession.ID)
	read := func(offset int64) (spec.Guest, error) {
		query := params{}.number("offset", int(offset)).number("wait_ms", waitMS).values()
		poll := func() (spec.Guest, error) { return get[spec.Guest](ctx, c, path, query) }
		// The first poll may wait long before it fails, so it does not count against the client's patience.
		answer, err := poll()
		if err != nil && !isRefusal(err) {
			return retry(ctx, c.config.Patience, poll)
		}
		return answer, err
	}
	return wire.FollowExecSession(ctx, out, read, func(ctx context.Context) { _ = c.delete(ctx, path) })
}

// Environment reads the variables that a command's rank was started with. Attempt 0 is the current one.
func (c *Client) Environment(ctx context.Context, id string, rank, attempt int) (spec.Environment, error) {
	return get[spec.Environment](ctx, c, runPath(id)+"/environment", params{}.number("rank", rank).number("attempt", attempt).values())
}
