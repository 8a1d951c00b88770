package channel

import (
	"context"
	"encoding/binary"
	"io"
	"sync"

	"github.com/gorilla/websocket"
	"github.com/hashicorp/yamux"

	"ringside/wire"
)

const (
	// MaxStreams is the most channels that a session is made for.
	MaxStreams = 1024
	// windowBytes is how much of one channel may be on its way, or unread, in each direction.
	windowBytes = 1 << 20
)

// Session is the websocket between a server and a worker that has all their channels.
type Session struct {
	mux *yamux.Session
	// opening keeps a channel's two yamux streams next to each other.
	opening sync.Mutex
}

// ServerSession takes over a websocket at the end that opens channels. Close it.
func ServerSession(conn *websocket.Conn) *Session { return newSession(conn, yamux.Server) }

// WorkerSession takes over a websocket at the end that accepts channels. Close it.
func WorkerSession(conn *websocket.Conn) *Session { return newSession(conn, yamux.Client) }

func newSession(conn *websocket.Conn, start func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error)) *Session {
	config := yamux.DefaultConfig()
	config.AcceptBacklog = 2 * MaxStreams
	config.MaxStreamWindowSize = windowBytes
	config.KeepAliveInterval = 3 * pingEvery
	config.ConnectionWriteTimeout = maxSilence
	config.StreamCloseTimeout = 0 // A channel may stay half closed.
	config.LogOutput = io.Discard
	mux, _ := start(&frames{conn: conn, bulk: bulkBeneath(conn)}, config) // It fails only for an invalid configuration.
	return &Session{mux: mux}
}

// Close ends all the session's channels.
func (s *Session) Close() error { return s.mux.Close() }

// Closed is closed once the session has ended, for whatever reason.
func (s *Session) Closed() <-chan struct{} { return s.mux.CloseChan() }

// Open returns a channel once the worker has accepted it. A refusal is a [*spec.Problem].
func (s *Session) Open(ctx context.Context, open wire.OpenChannel) (*Stream, error) {
	s.opening.Lock()
	stream, err := pair(s.mux.OpenStream)
	s.opening.Unlock()
	if err != nil {
		_ = s.Close() // The next two streams would not be a pair.
		return nil, ErrNodeLost
	}
	if err := stream.ask(ctx, open); err != nil {
		_ = stream.Close()
		return nil, err
	}
	return stream, nil
}

// Accept returns the next channel. Call it from one goroutine, and then [Stream.Request] and [Stream.Finish].
func (s *Session) Accept() (*Stream, error) { return pair(s.mux.AcceptStream) }

func pair(next func() (*yamux.Stream, error)) (*Stream, error) {
	control, err := next()
	if err != nil {
		return nil, err
	}
	data, err := next()
	if err != nil {
		return nil, err
	}
	return newStream(control, data), nil
}

// frames is a websocket as the plain bytes that yamux needs.
type frames struct {
	conn    *websocket.Conn
	bulk    *bulkConn
	reading io.Reader // the message that is partly read
	header  []byte    // of the frame that waits for its body
}

func (f *frames) Read(p []byte) (int, error) {
	for {
		if f.reading == nil {
			_, message, err := f.conn.NextReader()
			if err != nil {
				return 0, err
			}
			f.reading = message
		}
		n, ended, err := readSome(f.reading, p)
		if ended {
			f.reading = nil
		}
		if n > 0 || err != nil || len(p) == 0 {
			return n, err
		}
	}
}

// Write sends a frame's header and its body, which yamux writes apart, as one message.
func (f *frames) Write(p []byte) (int, error) {
	if len(f.header) == 0 && announcesBody(p) {
		f.header = append(f.header, p...)
		return len(p), nil
	}
	err := f.bulk.together(func() error {
		message, err := f.conn.NextWriter(websocket.BinaryMessage)
		if err != nil {
			return err
		}
		_, _ = message.Write(f.header) // Close returns any error of these.
		_, _ = message.Write(p)
		return message.Close()
	})
	f.header = f.header[:0]
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

// announcesBody reads a yamux header: a version, a type that is 0 for data, flags, a stream and a length.
func announcesBody(header []byte) bool {
	return len(header) == 12 && header[1] == 0 && binary.BigEndian.Uint32(header[8:]) > 0
}

func (f *frames) Close() error { return f.bulk.Close() }
