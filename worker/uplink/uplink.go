// Package uplink is a worker's client of its server: the websocket, downloads,
// uploads and the rendezvous relay. It alone holds the worker's token.
package uplink

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gorilla/websocket"

	"ringside/spec"
	"ringside/wire"
	"ringside/wire/channel"
)

const (
	dialTimeout = 10 * time.Second
	// answerTimeout runs from a request's last byte. It exceeds [wire.MaxKeyWait].
	answerTimeout = 2 * time.Minute
)

// Server is one server, as a worker sees it.
type Server struct {
	base          string // with no slash at its end
	authorization string
	worker        string
	transport     *http.Transport
	dialer        *websocket.Dialer
}

// New checks the server's address, and connects to nothing yet.
func New(address, token string, config *tls.Config) (*Server, error) {
	u, err := url.Parse(address)
	if err != nil || !isBaseURL(u) {
		return nil, fmt.Errorf("the server's address %q is not a URL such as http://HOST:7464", address)
	}
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return nil, errors.New("a worker needs a token of one line; set RINGSIDE_TOKEN to the server's worker token")
	}
	dial := (&net.Dialer{Timeout: dialTimeout}).DialContext
	websocketConfig := config.Clone()
	if websocketConfig != nil {
		websocketConfig.NextProtos = nil // a websocket cannot start from HTTP/2
	}
	return &Server{
		base:          strings.TrimRight(u.String(), "/"),
		authorization: "Bearer " + token,
		transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: dial, TLSClientConfig: websocketConfig.Clone(),
			TLSHandshakeTimeout: dialTimeout, ResponseHeaderTimeout: answerTimeout, ExpectContinueTimeout: time.Second,
			MaxIdleConnsPerHost: 16, IdleConnTimeout: 30 * time.Second, DisableCompression: true,
		},
		dialer: &websocket.Dialer{
			Proxy: http.ProxyFromEnvironment, NetDialContext: dial, TLSClientConfig: websocketConfig,
			HandshakeTimeout: dialTimeout, WriteBufferSize: 32 << 10,
		},
	}, nil
}

func isBaseURL(u *url.URL) bool {
	isHTTP := u.Scheme == "http" || u.Scheme == "https"
	return isHTTP && u.Host != "" && u.User == nil && u.RawQuery == "" && u.Fragment == ""
}

// Identify says which worker this is. Call it before any transfer.
func (s *Server) Identify(node, workerID string) { s.worker = node + "/" + workerID }

// Close drops the connections that are idle.
func (s *Server) Close() { s.transport.CloseIdleConnections() }

// Connect opens the worker's websocket. An answer other than an upgrade is a [*spec.Problem].
func (s *Server) Connect(ctx context.Context) (*websocket.Conn, error) {
	return s.connect(ctx, *s.dialer, wire.ConnectPath)
}

// ConnectChannels opens the websocket that the server has called for.
func (s *Server) ConnectChannels(ctx context.Context, call wire.ChannelCall) (*websocket.Conn, error) {
	dialer := *s.dialer
	dialer.WriteBufferSize = channel.WriteBufferBytes
	return s.connect(ctx, dialer, wire.ChannelsPath+"?"+url.Values{"server": {call.Server}, "ticket": {call.Ticket}}.Encode())
}

func (s *Server) connect(ctx context.Context, dialer websocket.Dialer, path string) (*websocket.Conn, error) {
	// The dialer heeds ctx only until TCP is up, and a stalled server would hold us longer.
	unwatch := func() bool { return false }
	dialer.NetDialContext = func(dialCtx context.Context, network, address string) (net.Conn, error) {
		conn, err := s.dialer.NetDialContext(dialCtx, network, address)
		if err != nil {
			return nil, err
		}
		unwatch = context.AfterFunc(ctx, func() { conn.Close() })
		return channel.BeneathTLS(conn), nil
	}
	address := "ws" + strings.TrimPrefix(s.base, "http") + path
	conn, response, err := dialer.DialContext(ctx, address, http.Header{"Authorization": {s.authorization}})
	unwatch()
	if response != nil {
		defer response.Body.Close()
		if err != nil {
			return nil, problem(response)
		}
	}
	return conn, err
}

// do sends a request with the worker's token. Any response but a success is a [*spec.Problem].
func (s *Server) do(request *http.Request) (*http.Response, error) {
	request.Header.Set("Authorization", s.authorization)
	request.Header.Set(wire.WorkerHeader, s.worker)
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		return nil, problem(response)
	}
	return response, nil
}

func problem(response *http.Response) *spec.Problem {
	p := &spec.Problem{}
	_ = json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(p) // a proxy may answer with something else
	p.Status = response.StatusCode
	p.Detail = strings.TrimSuffix("the server answered "+response.Status+": "+p.Detail, ": ")
	return p
}
