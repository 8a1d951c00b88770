package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cenkalti/backoff/v5"

	"ringside/spec"
	"ringside/wire/terminal"
)

// maxHoldPause keeps the time that a shell outlasts its client close to its client_timeout.
const maxHoldPause = 10 * time.Second

func clientTimeout(run spec.Run) (time.Duration, error) {
	if run.Spec.Shell == nil {
		return 0, fmt.Errorf("run %s is not a shell", run.ID)
	}
	return time.Duration(run.Spec.Shell.ClientTimeout), nil
}

// HoldShell keeps a run with a shell from being cancelled for lack of a client, while it is queued and while it runs.
// It returns when ctx ends or the server refuses, as it does once the run has ended.
func (c *Client) HoldShell(ctx context.Context, run spec.Run) error {
	timeout, err := clientTimeout(run)
	if err != nil {
		return err
	}
	ticks := time.Tick(min(timeout/5, maxHoldPause))
	for {
		calling, cancel := context.WithTimeout(ctx, min(timeout/2, dialTimeout))
		err := c.put(calling, runPath(run.ID)+"/shell/client", nil)
		cancel()
		if isRefusal(err) {
			return err
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// AttachShell connects a console to the shell of a running run, in place of any other, and returns how the shell ended.
// The first client starts the shell. Call [Client.HoldShell] meanwhile.
//
// A shell with a terminal outlives its connection. AttachShell then reconnects, for up to the run's client_timeout.
func (c *Client) AttachShell(ctx context.Context, run spec.Run, console Console) (terminal.Exit, error) {
	timeout, err := clientTimeout(run)
	if err != nil {
		return terminal.Exit{}, err
	}
	ctx, s := newSession(ctx, console)
	defer s.abort(nil)
	conn, err := c.openShell(ctx, run.ID, s)
	if err != nil {
		return terminal.Exit{}, err
	}
	s.begin(ctx)
	for {
		exit, lost := s.converse(ctx, conn)
		if !errors.Is(lost, ErrSessionLost) || s.Terminal == nil {
			return exit, lost
		}
		conn, err = c.reopenShell(ctx, run.ID, s, lost, timeout)
		if ctx.Err() != nil {
			return exit, context.Cause(ctx)
		}
		if err != nil {
			return exit, lost
		}
	}
}

func (c *Client) openShell(ctx context.Context, id string, s *session) (io.ReadWriteCloser, error) {
	return c.OpenChannel(ctx, id, Destination{}, spec.ChannelShell, terminal.Start{Terminal: s.Terminal, Resume: s.place})
}

// reopenShell gives up at once if the run has ended, or the token is no longer good.
func (c *Client) reopenShell(ctx context.Context, id string, s *session, lost error, patience time.Duration) (io.ReadWriteCloser, error) {
	told := false
	conn, err := backoff.Retry(ctx, func() (io.ReadWriteCloser, error) {
		run, err := c.Run(ctx, id)
		if err == nil && run.State != spec.Running || isRefusal(err) {
			return nil, backoff.Permanent(lost)
		}
		if !told && s.Reconnecting != nil {
			told = true
			s.Reconnecting(lost)
		}
		return c.openShell(ctx, id, s)
	}, backoff.WithBackOff(reconnectPauses()), backoff.WithMaxElapsedTime(patience))
	if err == nil && told {
		s.Reconnecting(nil)
	}
	return conn, err
}
