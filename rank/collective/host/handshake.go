package host

import (
	"context"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sys/unix"
)

// The dialler sends the listener's secret, its own index in the group and the connection's lane.
// The listener answers with one byte, or hangs up. Within a node, the dialler then offers a segment.
const (
	secretBytes = 32
	helloBytes  = secretBytes + 4 + 1
)

// acceptRetry is the pause after a failure to accept, such as having no descriptor free.
const acceptRetry = 50 * time.Millisecond

func (m *mesh) dial(ctx context.Context, peer, lane int) (link, error) {
	network, address := "tcp", m.endpoints[peer].TCP
	if m.sharesMemory(peer) {
		network = "unix"
		address = m.endpoints[peer].Local
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	hello := append(binary.LittleEndian.AppendUint32(slices.Clone(m.endpoints[peer].Secret), uint32(m.group.Rank)), byte(lane))
	if err := greet(conn, hello); err != nil {
		if ctx.Err() != nil {
			return nil, errSilent
		}
		return nil, fmt.Errorf("%s did not accept this rank: %w", address, err)
	}
	return adopt(conn, offerSegment, 0)
}

// greet sends the hello, and waits for the listener's one-byte answer.
func greet(conn net.Conn, hello []byte) error {
	if _, err := conn.Write(hello); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, make([]byte, 1))
	return err
}

// serve admits members until ctx ends.
func (m *mesh) serve(ctx context.Context, listener net.Listener, secret []byte) {
	m.listening.Go(func() {
		<-ctx.Done()
		listener.Close()
	})
	for {
		conn, err := backoff.Retry(ctx, listener.Accept, backoff.WithBackOff(backoff.NewConstantBackOff(acceptRetry)), backoff.WithMaxElapsedTime(0))
		if err != nil {
			return // only the end of ctx stops the retries
		}
		m.listening.Go(func() { m.admit(ctx, conn, secret) })
	}
}

// admit turns a member's connection into a link, and closes anyone else's.
func (m *mesh) admit(ctx context.Context, conn net.Conn, secret []byte) {
	ctx, cancel := context.WithTimeout(ctx, m.group.Timeout)
	defer cancel()
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	hello := make([]byte, helloBytes)
	if _, err := io.ReadFull(conn, hello); err != nil {
		return
	}
	peer := binary.LittleEndian.Uint32(hello[secretBytes:])
	lane := hello[helloBytes-1]
	if subtle.ConstantTimeCompare(hello[:secretBytes], secret) != 1 || peer >= uint32(len(m.arrivals)) || lane >= lanes {
		return
	}
	var a arrival
	if _, err := conn.Write([]byte{1}); err != nil {
		a.err = err
	} else {
		a.link, a.err = adopt(conn, takeSegment, 1)
	}
	select {
	case m.arrivals[peer][lane] <- a:
	default: // a member dials each lane once
		if a.link != nil {
			a.link.close()
		}
	}
}

// adopt turns a connection into a link. The caller must still close the connection.
func adopt(conn net.Conn, mapShared func(*net.UnixConn) ([]byte, error), side int) (link, error) {
	fd, err := detach(conn.(syscall.Conn))
	if err != nil {
		return nil, err
	}
	local, ok := conn.(*net.UnixConn)
	if !ok {
		return &tcpLink{fd: fd}, nil
	}
	segment, err := mapShared(local)
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return newShmLink(fd, segment, side), nil
}

// detach duplicates a non-blocking socket. Go's poller does not watch the copy,
// and so does not wake a second thread for every message.
func detach(conn syscall.Conn) (fd int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return -1, err
	}
	controlErr := raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, errors.Join(controlErr, err)
}
