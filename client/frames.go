package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/gorilla/websocket"

	"ringside/spec"
)

const (
	// maxSilence is how long a stream may carry neither frame nor ping before it is taken for dead.
	maxSilence = time.Minute
	// cursorHeader has the cursor that a connection starts from.
	cursorHeader = "Ringside-Cursor"
)

// errRunEnded is the end of a stream that was asked for with until_end.
var errRunEnded = errors.New("the run has ended")

// frames yields the frames of the stream that a query selects, through any number of connections.
func (c *Client) frames(ctx context.Context, query params) iter.Seq2[spec.Frame, error] {
	return c.framesFrom(ctx, c.dial, query)
}

// dialFunc is [Client.dial] or [Client.redial].
type dialFunc func(context.Context, params) (*websocket.Conn, error)

// framesFrom is frames with a choice of how to make the first connection.
func (c *Client) framesFrom(ctx context.Context, dial dialFunc, query params) iter.Seq2[spec.Frame, error] {
	return func(yield func(spec.Frame, error) bool) {
		if err := c.followStream(ctx, dial, maps.Clone(query), yield); err != nil && !errors.Is(err, errRunEnded) {
			yield(spec.Frame{}, cmp.Or(ctx.Err(), err))
		}
	}
}

// followStream keeps the query at its place in the stream. It returns nil once yield wants no more.
func (c *Client) followStream(ctx context.Context, dial dialFunc, query params, yield func(spec.Frame, error) bool) error {
	conn, err := dial(ctx, query)
	if err != nil {
		return err
	}
	// These pauses go on growing, so that a server that keeps hanging up is not flooded.
	hangUps := reconnectPauses()
	for {
		err := readFrames(ctx, conn, query, yield)
		if err == nil || errors.Is(err, errRunEnded) || errors.Is(err, ErrStaleCursor) {
			return err
		}
		select {
		case <-time.After(hangUps.NextBackOff()):
		case <-ctx.Done():
			return ctx.Err()
		}
		conn, err = c.redial(ctx, query)
		if err != nil {
			return err
		}
	}
}

// redial dials until the server answers, refuses, or has been away for the client's patience.
func (c *Client) redial(ctx context.Context, query params) (*websocket.Conn, error) {
	return retry(ctx, c.config.Patience, func() (*websocket.Conn, error) { return c.dial(ctx, query) })
}

// dial opens a stream, and notes in the query where it starts, in case it breaks before its first frame.
func (c *Client) dial(ctx context.Context, query params) (*websocket.Conn, error) {
	dialer := websocket.Dialer{Proxy: http.ProxyFromEnvironment, TLSClientConfig: c.config.TLS, HandshakeTimeout: dialTimeout, EnableCompression: true}
	address := "ws" + strings.TrimPrefix(c.url("/stream", query.values()), "http")
	conn, response, err := dialer.DialContext(ctx, address, c.authorisation())
	if response == nil {
		return nil, c.unreachable(err)
	}
	defer response.Body.Close()
	if err != nil {
		return nil, c.problem(response)
	}
	query.text("after", response.Header.Get(cursorHeader))
	return conn, nil
}

// readFrames moves the query past each frame. It returns nil once yield wants no more.
func readFrames(ctx context.Context, conn *websocket.Conn, query params, yield func(spec.Frame, error) bool) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	pong := conn.PingHandler()
	conn.SetPingHandler(func(data string) error {
		return errors.Join(conn.SetReadDeadline(time.Now().Add(maxSilence)), pong(data))
	})
	for {
		frame, err := readFrame(conn)
		if err != nil {
			return err
		}
		query.text("after", frame.Cursor)
		delete(query, "tail")
		if !yield(frame, nil) {
			return nil
		}
	}
}

func readFrame(conn *websocket.Conn) (spec.Frame, error) {
	if err := conn.SetReadDeadline(time.Now().Add(maxSilence)); err != nil {
		return spec.Frame{}, err
	}
	var frame spec.Frame
	err := conn.ReadJSON(&frame)
	if closed, ok := errors.AsType[*websocket.CloseError](err); ok {
		switch closed.Code {
		case spec.CloseStaleCursor:
			return frame, fmt.Errorf("%w: %s", ErrStaleCursor, closed.Text)
		case spec.CloseRunEnded:
			return frame, errRunEnded
		}
	}
	return frame, err
}
