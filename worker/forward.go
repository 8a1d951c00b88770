package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"
	"syscall"
	"time"

	"ringside/spec"
	"ringside/wire"
	"ringside/wire/channel"
	"ringside/worker/attempt"
)

// loopbackTimeout is for a listener whose backlog is full.
const loopbackTimeout = 10 * time.Second

// forward joins a channel to a port on this node's loopback.
func forward(ctx context.Context, _ *attempt.Allocation, open wire.OpenChannel, accept func() channel.Conn) error {
	var request spec.Forward
	if err := json.Unmarshal(open.Request, &request); err != nil {
		return fmt.Errorf("read the request: %w", err)
	}
	tcp, err := dialLoopback(ctx, request.Port)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("nothing listens on port %d of the node, at 127.0.0.1 or ::1", request.Port)
	}
	if err != nil {
		return err
	}
	return channel.Splice(ctx, accept(), tcp)
}

// dialLoopback tries IPv4 and then IPv6. It takes no name, so that no resolver can lead it elsewhere.
func dialLoopback(ctx context.Context, port int) (*net.TCPConn, error) {
	dialer := net.Dialer{Timeout: loopbackTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err == nil {
		return conn.(*net.TCPConn), nil
	}
	conn, err6 := dialer.DialContext(ctx, "tcp", net.JoinHostPort("::1", strconv.Itoa(port)))
	if err6 != nil {
		return nil, err // The second may only say that the node has no IPv6.
	}
	return conn.(*net.TCPConn), nil
}
