package client

import (
	"context"
	"io"
	"net/url"
	"time"

	"ringside/spec"
)

// Exec runs a command beside a running rank, copies its output to out, and returns its exit code. If ctx ends first, it stops the command.
func (c *Client) Exec(ctx context.Context, id string, exec spec.Exec, out io.Writer) (int, error) {
	const waitMS = 20_000
	guest, err := post[spec.Guest](ctx, c, runPath(id)+"/exec", nil, exec)
	if err != nil {
		return 0, err
	}
	path := runPath(id) + "/exec/" + url.PathEscape(guest.ID)
	for err == nil && guest.ExitCode == nil {
		if guest, err = get[spec.Guest](ctx, c, path, params{}.number("offset", int(guest.Next)).number("wait_ms", waitMS).values()); err == nil {
			_, err = out.Write(guest.Output)
		}
	}
	if err == nil {
		return *guest.ExitCode, nil
	}
	farewell, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = c.delete(farewell, path) // if this fails, the command ends with the run
	return 0, err
}

// Environment reads the variables that a command's rank was started with. Attempt 0 is the current one.
func (c *Client) Environment(ctx context.Context, id string, rank, attempt int) (spec.Environment, error) {
	return get[spec.Environment](ctx, c, runPath(id)+"/environment", params{}.number("rank", rank).number("attempt", attempt).values())
}
