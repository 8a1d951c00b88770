package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/gorilla/websocket"

	"ringside/spec"
)

// ErrStaleCursor ends a stream whose cursor the server cannot go on from.
var ErrStaleCursor = errors.New("the stream cannot go on from its cursor")

// silence is how long a stream may carry neither frame nor ping before it is taken for dead.
const silence = time.Minute

// Stream yields a run's frames that come after a cursor; with no cursor, all of
// them. With no run it yields the cluster's. It reconnects by itself, with no
// frame missed or repeated, and ends only with an error or when the loop is left.
func (c *Client) Stream(ctx context.Context, run, after string) iter.Seq2[spec.Frame, error] {
	return func(yield func(spec.Frame, error) bool) {
		var away outage
		for {
			conn, err := c.dial(ctx, run, after)
			if err == nil {
				if err = readFrames(ctx, conn, &after, yield); err == nil {
					return
				}
				away.renew(c.config.Patience)
			}
			if !away.wait(ctx, err) {
				yield(spec.Frame{}, cmp.Or(ctx.Err(), err))
				return
			}
		}
	}
}

func (c *Client) dial(ctx context.Context, run, after string) (*websocket.Conn, error) {
	dialer := websocket.Dialer{Proxy: http.ProxyFromEnvironment, TLSClientConfig: c.config.TLS, HandshakeTimeout: dialTimeout}
	address := "ws" + strings.TrimPrefix(c.url("/stream", params{}.text("run", run).text("after", after).values()), "http")
	conn, response, err := dialer.DialContext(ctx, address, c.authorisation())
	if response != nil {
		defer response.Body.Close()
	}
	switch {
	case err == nil:
		return conn, nil
	case response != nil:
		return nil, c.problem(response)
	default:
		return nil, c.unreachable(err)
	}
}

// readFrames keeps cursor at the last frame. It returns nil once yield wants no more.
func readFrames(ctx context.Context, conn *websocket.Conn, cursor *string, yield func(spec.Frame, error) bool) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	pong := conn.PingHandler()
	conn.SetPingHandler(func(data string) error { return errors.Join(conn.SetReadDeadline(time.Now().Add(silence)), pong(data)) })
	for {
		var frame spec.Frame
		err := errors.Join(conn.SetReadDeadline(time.Now().Add(silence)), conn.ReadJSON(&frame))
		if closed, ok := errors.AsType[*websocket.CloseError](err); ok && closed.Code == spec.CloseStaleCursor {
			return fmt.Errorf("%w: %s", ErrStaleCursor, closed.Text)
		}
		if err != nil {
			return err
		}
		if *cursor = frame.Cursor; !yield(frame, nil) {
			return nil
		}
	}
}

// Follower is told of a run as it goes. Any of its functions may be nil.
type Follower struct {
	Run     func(spec.Run) error
	Log     func(spec.LogChunk) error
	Metrics func(spec.Metrics) error
	Row     func(spec.SweepRow) error
}

// Follow replays a run from a cursor, or with none from its start, and returns the run once it has ended.
func (c *Client) Follow(ctx context.Context, id, after string, f Follower) (spec.Run, error) {
	var run spec.Run
	for frame, err := range c.Stream(ctx, id, after) {
		switch frame.Type {
		case spec.FrameRun:
			err = deliver(frame, func(latest spec.Run) error { run = latest; return nil })
			if run.Cursor = frame.Cursor; err == nil && f.Run != nil {
				err = f.Run(run)
			}
		case spec.FrameLog:
			err = deliver(frame, f.Log)
		case spec.FrameMetrics:
			err = deliver(frame, f.Metrics)
		case spec.FrameSweepRow:
			err = deliver(frame, f.Row)
		}
		if err != nil || run.State.Ended() {
			return run, err
		}
	}
	return run, ctx.Err()
}

func deliver[T any](frame spec.Frame, to func(T) error) error {
	if to == nil {
		return nil
	}
	var data T
	if err := json.Unmarshal(frame.Data, &data); err != nil {
		return fmt.Errorf("read a %s frame: %w", frame.Type, err)
	}
	return to(data)
}

// Wait returns a run once it has ended.
func (c *Client) Wait(ctx context.Context, id string) (spec.Run, error) {
	run, err := c.Run(ctx, id)
	if err != nil || run.State.Ended() {
		return run, err
	}
	return c.Follow(ctx, id, run.Cursor, Follower{})
}
