package channel

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"ringside/spec"
)

// ErrLost is wrapped by the error of a [Socket] whose connection broke with no reason given.
var ErrLost = errors.New("the connection to the server was lost")

// Socket is a channel on a websocket. Binary messages have its bytes. The first text message is
// the client's request, and each other is a [spec.ChannelMessage].
type Socket struct {
	conn   *websocket.Conn
	bulk   *bulkConn
	pinged chan string // the data of a ping that is yet to be answered
	// open ends when the connection is closed, or cannot be written to.
	open    context.Context
	shut    context.CancelFunc
	pinging sync.WaitGroup

	writing sync.Mutex

	// These are the reader's.
	message io.Reader // the binary message that is partly read
	ready   bool
	eof     bool
	ended   error
}

// NewSocket takes over a websocket. Close it.
func NewSocket(conn *websocket.Conn) *Socket {
	s := &Socket{conn: conn, bulk: bulkBeneath(conn), pinged: make(chan string, 1)}
	s.open, s.shut = context.WithCancel(context.Background())
	conn.SetPongHandler(func(string) error { return s.extend() })
	conn.SetPingHandler(func(data string) error {
		select {
		case s.pinged <- data: // The reader must not wait for a writer that is held back.
		default:
		}
		return s.extend()
	})
	s.pinging.Go(s.ping)
	return s
}

func (s *Socket) extend() error { return s.conn.SetReadDeadline(time.Now().Add(maxSilence)) }

// ping shows that this side is alive even while it reads nothing, and finds out if the other is gone.
func (s *Socket) ping() {
	defer s.shut()
	ticks := time.Tick(pingEvery)
	for {
		var err error
		select {
		case <-ticks:
			err = s.conn.WriteControl(websocket.PingMessage, nil, time.Time{})
		case data := <-s.pinged:
			err = s.conn.WriteControl(websocket.PongMessage, []byte(data), time.Time{})
		case <-s.open.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

// Context ends once the socket is closed or broken, even if nothing reads it.
func (s *Socket) Context() context.Context { return s.open }

// Open sends the client's request, and returns once the channel is ready or refused.
func (s *Socket) Open(request json.RawMessage) error {
	if err := s.write(websocket.TextMessage, request); err != nil {
		return err
	}
	for !s.ready && s.ended == nil {
		s.ended = s.next()
	}
	return s.ended
}

// Request reads what the client gave to [Socket.Open].
func (s *Socket) Request() (json.RawMessage, error) {
	defer time.AfterFunc(maxSilence, func() { _ = s.bulk.Close() }).Stop() // Pings do not put this off.
	kind, message, err := s.conn.NextReader()
	if err != nil {
		return nil, lost(err)
	}
	request, err := io.ReadAll(io.LimitReader(message, spec.MaxChannelRequestBytes+1))
	switch {
	case err != nil:
		return nil, lost(err)
	case len(request) > spec.MaxChannelRequestBytes:
		return nil, spec.InvalidField("request", "is larger than %d bytes", spec.MaxChannelRequestBytes)
	case kind != websocket.TextMessage || !json.Valid(request):
		return nil, spec.InvalidField("request", "must come first, as one text message of JSON")
	}
	return request, nil
}

// Ready tells the client that its channel is open.
func (s *Socket) Ready() error { return s.send(spec.ChannelMessage{Ready: true}) }

// Finish tells the client that its channel has ended, and for an error why.
func (s *Socket) Finish(reason error) error {
	if err := s.send(lastMessage(reason)); err != nil {
		return err
	}
	return s.conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""), time.Time{})
}

// Read implements [Conn].
func (s *Socket) Read(p []byte) (int, error) {
	for {
		switch {
		case s.eof:
			return 0, io.EOF
		case s.ended != nil:
			return 0, s.ended
		case s.message == nil:
			s.ended = s.next()
			continue
		}
		_ = s.extend() // It fails only on a closed connection, as the read will.
		n, ended, err := readSome(s.message, p)
		if ended {
			s.message = nil
		}
		if err != nil {
			s.ended = lost(err)
		}
		if n > 0 || len(p) == 0 {
			return n, nil
		}
	}
}

// Wait takes the place of Read, and discards any bytes until the channel ends. It returns nil
// if the node's end finished, which shows that it has taken all that it wanted.
func (s *Socket) Wait() error {
	for s.ended == nil {
		s.ended = s.next()
	}
	if errors.Is(s.ended, errDone) {
		return nil
	}
	return s.ended
}

// next takes one message. Its error is the channel's end.
func (s *Socket) next() error {
	_ = s.extend() // It fails only on a closed connection, as the read will.
	kind, reader, err := s.conn.NextReader()
	if err != nil {
		return lost(err)
	}
	if kind == websocket.BinaryMessage {
		s.message = reader
		return nil
	}
	var message spec.ChannelMessage
	if err := json.NewDecoder(io.LimitReader(reader, spec.MaxChannelRequestBytes)).Decode(&message); err != nil {
		return spec.InvalidField("message", "is text but not a JSON object (%v); send bytes in binary messages", err)
	}
	s.ready = s.ready || message.Ready
	s.eof = s.eof || message.EOF || message.Done
	switch {
	case message.Problem != nil:
		return message.Problem
	case message.Done:
		return errDone
	}
	return nil
}

// lost leaves the cause out of the chain, so that an io.EOF in it is not taken for the end of the bytes.
func lost(cause error) error {
	if _, hungUp := errors.AsType[*websocket.CloseError](cause); hungUp {
		return ErrLost
	}
	if errors.Is(cause, net.ErrClosed) {
		return net.ErrClosed
	}
	return fmt.Errorf("%w: %s", ErrLost, cause.Error())
}

// Write implements [Conn].
func (s *Socket) Write(p []byte) (int, error) {
	if err := s.write(websocket.BinaryMessage, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// CloseWrite implements [Conn].
func (s *Socket) CloseWrite() error { return s.send(spec.ChannelMessage{EOF: true}) }

func (s *Socket) send(message spec.ChannelMessage) error {
	text, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return s.write(websocket.TextMessage, text)
}

func (s *Socket) write(kind int, data []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.bulk.together(func() error { return s.conn.WriteMessage(kind, data) }); err != nil {
		return lost(err)
	}
	return nil
}

// Close implements [Conn].
func (s *Socket) Close() error {
	s.shut()
	err := s.bulk.Close()
	s.pinging.Wait()
	return err
}
