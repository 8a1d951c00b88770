package channel

import (
	"cmp"
	"context"
	"net"
	"time"

	"golang.org/x/sync/errgroup"
)

// Splice joins a channel to a TCP connection until both directions have ended, and closes the connection.
// After a failure it resets the connection, so that its peer does not take a part for the whole.
func Splice(ctx context.Context, conn Conn, tcp *net.TCPConn) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer tcp.Close()
	cutOff := context.AfterFunc(ctx, func() {
		_ = tcp.SetLinger(0)
		_ = tcp.Close()
		abort(conn, context.Cause(ctx))
	})

	pass := func(to, from Conn) (writeErr error) {
		readErr, writeErr := Copy(to, from)
		socket, isClient := from.(*Socket)
		switch {
		case writeErr != nil:
			// One side takes no more. What it has already sent may say why, so that gets time to pass.
			time.AfterFunc(Grace, func() { fail(writeErr) })
		case readErr != nil:
			fail(readErr)
		case isClient:
			// Closing the socket before the node is done would abandon the bytes on their way there.
			if err := socket.Wait(); err != nil {
				fail(err)
			}
		}
		return writeErr
	}
	var directions errgroup.Group
	directions.Go(func() error { return pass(conn, tcp) })
	directions.Go(func() error { return pass(tcp, conn) })
	writeErr := directions.Wait()
	cutOff()
	err := cmp.Or(context.Cause(ctx), writeErr)
	if err != nil {
		_ = tcp.SetLinger(0)
	}
	return err
}

// abort unblocks a channel's reader and writer. A stream stays open, to take the reason to the client.
func abort(conn Conn, cause error) {
	if stream, ok := conn.(*Stream); ok {
		stream.Abort(cause)
		return
	}
	_ = conn.Close()
}
