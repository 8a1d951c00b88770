package client

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/gorilla/websocket"

	"ringside/spec"
	"ringside/wire/channel"
)

// Destination is the node that a channel leads to: the one that is named, or else a rank's.
type Destination struct {
	Rank int
	Node string
}

// OpenChannel connects to a node of a running run, with the request that the kind takes. ctx bounds
// only the opening. A channel ends when the server or the worker restarts, and is not opened again.
func (c *Client) OpenChannel(ctx context.Context, run string, to Destination, kind spec.ChannelKind, request any) (*channel.Socket, error) {
	text, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	if len(text) > spec.MaxChannelRequestBytes {
		return nil, fmt.Errorf("the request has %d bytes, and the limit is %d", len(text), spec.MaxChannelRequestBytes)
	}
	conn, err := c.dialChannel(ctx, run, to, kind)
	if err != nil {
		return nil, err
	}
	socket := channel.NewSocket(conn)
	unwatch := context.AfterFunc(ctx, func() { _ = socket.Close() })
	err = socket.Open(text)
	if !unwatch() || err != nil {
		_ = socket.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return socket, nil
}

// CheckChannel returns the server's reason to refuse a channel, if it has one. Nothing reaches the node.
func (c *Client) CheckChannel(ctx context.Context, run string, to Destination, kind spec.ChannelKind) error {
	conn, err := c.dialChannel(ctx, run, to, kind)
	if err != nil {
		return err
	}
	_ = conn.Close() // The answer has come.
	return nil
}

func (c *Client) dialChannel(ctx context.Context, run string, to Destination, kind spec.ChannelKind) (*websocket.Conn, error) {
	// The dialer heeds ctx only until TCP is up, and a stalled server would hold us longer.
	unwatch := func() bool { return false }
	dialer := websocket.Dialer{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: c.config.TLS, HandshakeTimeout: 3 * dialTimeout,
		WriteBufferSize: channel.WriteBufferBytes, WriteBufferPool: channel.WriteBuffers,
		NetDialContext: func(dialing context.Context, network, address string) (net.Conn, error) {
			conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(dialing, network, address)
			if err != nil {
				return nil, err
			}
			unwatch = context.AfterFunc(ctx, func() { _ = conn.Close() })
			return channel.BeneathTLS(conn), nil
		},
	}
	address := c.url(runPath(run)+"/channels/"+url.PathEscape(string(kind)), params{}.number("rank", to.Rank).text("node", to.Node).values())
	conn, response, err := dialer.DialContext(ctx, "ws"+strings.TrimPrefix(address, "http"), c.authorisation())
	defer unwatch()
	if response == nil {
		return nil, c.unreachable(cmp.Or(ctx.Err(), err))
	}
	defer response.Body.Close()
	if err != nil {
		return nil, c.problem(response)
	}
	return conn, nil
}
