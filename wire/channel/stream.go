package channel

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/yamux"

	"ringside/spec"
	"ringside/wire"
)

// ErrNodeLost ends the server's channels of a session that broke.
var ErrNodeLost = errors.New("the server lost its connection to the node")

// errAbandoned ends a worker's channel that the server has closed or lost.
var errAbandoned = errors.New("the client has gone")

// maxControlBytes allows for a request whose every byte JSON escapes.
const maxControlBytes = 8 * spec.MaxChannelRequestBytes

// Stream is a channel in a [Session]. It has a yamux stream for its bytes and another for its
// messages, so that its end is heard even behind bytes that nothing reads.
type Stream struct {
	control, data *yamux.Stream
	messages      *json.Decoder
	listening     sync.WaitGroup
	ready, eof    chan struct{} // closed when the other end says so

	// live ends with the other end's last message, or when this end gives up.
	live context.Context
	end  context.CancelCauseFunc
	// readable ends when this end gives up. Until then it can read what the other end sent before its last message.
	readable    context.Context
	stopReading context.CancelCauseFunc
}

func newStream(control, data *yamux.Stream) *Stream {
	s := &Stream{control: control, data: data, ready: make(chan struct{}), eof: make(chan struct{})}
	s.messages = json.NewDecoder(io.LimitReader(control, maxControlBytes))
	s.readable, s.stopReading = context.WithCancelCause(context.Background())
	s.live, s.end = context.WithCancelCause(s.readable)
	return s
}

// listen takes the other end's messages, and returns the reason that the last one gives, or else silent.
func (s *Stream) listen(silent error) error {
	ready := sync.OnceFunc(func() { close(s.ready) })
	eof := sync.OnceFunc(func() { close(s.eof) })
	for {
		var message spec.ChannelMessage
		if err := s.messages.Decode(&message); err != nil {
			return silent
		}
		switch {
		case message.Problem != nil:
			return message.Problem
		case message.Done:
			eof()
			return errDone
		case message.EOF:
			eof()
		case message.Ready:
			ready()
		}
	}
}

// ask is the server's side of the opening.
func (s *Stream) ask(ctx context.Context, open wire.OpenChannel) error {
	defer context.AfterFunc(ctx, func() { s.Abort(context.Cause(ctx)) })()
	s.listening.Go(func() { s.end(s.listen(ErrNodeLost)) })
	if err := s.send(open); err != nil {
		return ErrNodeLost
	}
	return s.await(s.ready)
}

// await returns nil if a message came before the channel's end, and otherwise the reason for that end.
func (s *Stream) await(message <-chan struct{}) error {
	select {
	case <-message:
	case <-s.live.Done():
	}
	select {
	case <-message:
		return nil
	default:
		return context.Cause(s.live)
	}
}

// Request is the worker's side of the opening.
func (s *Stream) Request() (wire.OpenChannel, error) {
	var open wire.OpenChannel
	if err := s.messages.Decode(&open); err != nil {
		return open, err
	}
	s.listening.Go(func() { s.Abort(s.listen(errAbandoned)) })
	return open, nil
}

// Ready tells the server that the worker accepts the channel.
func (s *Stream) Ready() {
	_ = s.send(spec.ChannelMessage{Ready: true}) // If the session has broken, the next read or write says so.
}

// Finish tells the server that the worker's end is done, or why it failed, and closes the stream.
func (s *Stream) Finish(reason error) {
	_ = s.send(lastMessage(reason)) // It fails only if the server has gone.
	_ = s.Close()
}

func (s *Stream) send(message any) error { return json.NewEncoder(s.control).Encode(message) }

// Context ends when either end has finished or given up.
func (s *Stream) Context() context.Context { return s.live }

// Err is why the context ended. It is nil until then, and if the worker's end finished well.
func (s *Stream) Err() error {
	if cause := context.Cause(s.live); !errors.Is(cause, errDone) {
		return cause
	}
	return nil
}

// Abort ends the context and reading at once, and writing after [Grace].
func (s *Stream) Abort(cause error) {
	s.stopReading(cause)
	_ = s.data.SetReadDeadline(time.Now()) // These only store the time, and cannot fail.
	_ = s.data.SetWriteDeadline(time.Now().Add(Grace))
}

// Read implements [Conn].
func (s *Stream) Read(p []byte) (int, error) {
	if s.readable.Err() != nil {
		return 0, context.Cause(s.readable)
	}
	n, err := s.data.Read(p)
	switch {
	case err == nil:
		return n, nil
	case s.readable.Err() != nil:
		return n, context.Cause(s.readable)
	}
	// The bytes also end when the channel breaks, so only a message shows that they are complete.
	if err := s.await(s.eof); err != nil {
		return n, err
	}
	return n, io.EOF
}

// Write implements [Conn].
func (s *Stream) Write(p []byte) (int, error) {
	n, err := s.data.Write(p)
	if err != nil && s.live.Err() != nil {
		return n, context.Cause(s.live)
	}
	return n, err
}

// CloseWrite implements [Conn].
func (s *Stream) CloseWrite() error {
	if err := s.data.Close(); err != nil {
		return err
	}
	return s.send(spec.ChannelMessage{EOF: true})
}

// Close implements [Conn].
func (s *Stream) Close() error {
	s.Abort(net.ErrClosed)
	err := errors.Join(s.control.Close(), s.data.Close())
	_ = s.control.SetReadDeadline(time.Now())
	s.listening.Wait()
	return err
}
