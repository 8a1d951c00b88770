package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"ringside/spec"
	"ringside/wire/terminal"
)

// Console is the local end of an interactive session.
type Console struct {
	// Stdin may be nil, for no input. A read that is in progress when the session ends is left to return by itself.
	Stdin io.Reader
	// Under a terminal, all output goes to Stdout. Either may be nil.
	Stdout, Stderr io.Writer
	// Terminal asks for a pseudo-terminal. Without one, the process has three pipes, which pass any bytes.
	Terminal *terminal.Terminal
	// Resized takes the terminal's later sizes.
	Resized <-chan terminal.Size
	// Connected, if set, is called once the node has first answered, before any input is read or output is written.
	Connected func()
	// Reconnecting, if set, is told why a shell's connection was lost, and is called with nil when it is back.
	Reconnecting func(error)
}

// ErrSessionLost is wrapped by the error of an interactive session that was cut off before its process ended.
var ErrSessionLost = errors.New("the connection was lost")

// ExecInteractive runs a command beside a running rank, with a console's input and output, and returns how it ended.
// If ctx ends first, or the connection is lost, the command gets SIGHUP.
func (c *Client) ExecInteractive(ctx context.Context, id string, exec spec.Exec, console Console) (terminal.Exit, error) {
	to := Destination{Rank: exec.Rank, Node: exec.Node}
	conn, err := c.OpenChannel(ctx, id, to, spec.ChannelExec, terminal.Start{Command: exec.Command, Terminal: console.Terminal})
	if err != nil {
		return terminal.Exit{}, err
	}
	ctx, s := newSession(ctx, console)
	defer s.abort(nil)
	s.begin(ctx)
	return s.converse(ctx, conn)
}

// inputQueue is how many reads of the input may wait. It lets typing go on while a connection is down.
const inputQueue = 256

// session is an interactive session, over one connection or several in turn.
type session struct {
	Console
	input chan []byte // closed at its end
	abort context.CancelCauseFunc
	place *terminal.Started // nil until the node has answered
}

// newSession returns a context that ends if reading the input fails.
func newSession(ctx context.Context, console Console) (context.Context, *session) {
	s := &session{Console: console, input: make(chan []byte, inputQueue)}
	s.Stdout = cmp.Or(s.Stdout, io.Discard)
	s.Stderr = cmp.Or(s.Stderr, io.Discard)
	if console.Terminal != nil {
		s.Terminal = new(*console.Terminal)
	}
	ctx, s.abort = context.WithCancelCause(ctx)
	return ctx, s
}

// begin starts to use the console.
func (s *session) begin(ctx context.Context) {
	if s.Connected != nil {
		s.Connected()
	}
	if s.Stdin == nil {
		close(s.input)
		return
	}
	go s.readInput(ctx)
}

func (s *session) readInput(ctx context.Context) {
	buffer := make([]byte, terminal.PieceBytes)
	for {
		n, err := s.Stdin.Read(buffer)
		select {
		case s.input <- slices.Clone(buffer[:n]):
		case <-ctx.Done():
			return
		}
		if errors.Is(err, io.EOF) {
			close(s.input)
			return
		}
		if err != nil { // The process must not take this for the input's end.
			s.abort(fmt.Errorf("read the input: %w", err))
			return
		}
	}
}

// converse uses one connection, and closes it.
func (s *session) converse(ctx context.Context, conn io.ReadWriteCloser) (terminal.Exit, error) {
	connected, hangUp := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	tasks.Go(func() { s.send(connected, terminal.NewWriter(conn)) })
	tasks.Go(func() {
		<-connected.Done()
		conn.Close()
	})
	defer tasks.Wait()
	defer hangUp()
	exit, err := s.receive(terminal.NewReader(conn, terminal.MaxPayload))
	if err != nil && ctx.Err() != nil {
		return exit, context.Cause(ctx)
	}
	return exit, err
}

// send leaves it to receive to report a broken connection.
func (s *session) send(ctx context.Context, to *terminal.Writer) {
	input := s.input
	resized := s.Resized
	for {
		var err error
		select {
		case data, more := <-input:
			if more {
				err = to.Write(terminal.KindInput, data)
				break
			}
			input = nil
			err = to.Write(terminal.KindEOF, nil)
		case size, more := <-resized:
			if !more || s.Terminal == nil {
				resized = nil
				break
			}
			s.Terminal.Size = size
			err = to.WriteJSON(terminal.KindResize, size)
		case <-ctx.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

func (s *session) receive(from *terminal.Reader) (exit terminal.Exit, err error) {
	for {
		kind, payload, err := from.Next()
		if errors.Is(err, io.EOF) {
			err = errors.New("the node closed it without an exit code")
		}
		if err != nil {
			return exit, fmt.Errorf("%w: %w", ErrSessionLost, err)
		}
		if kind == terminal.KindExit {
			err = json.Unmarshal(payload, &exit)
			return exit, err
		}
		if err := s.take(kind, payload); err != nil {
			return exit, err
		}
	}
}

func (s *session) take(kind terminal.Kind, payload []byte) (err error) {
	switch kind {
	case terminal.KindStarted:
		err = json.Unmarshal(payload, &s.place)
	case terminal.KindOutput:
		if s.place != nil {
			s.place.Offset += int64(len(payload))
		}
		_, err = s.Stdout.Write(payload)
	case terminal.KindStderr:
		_, err = s.Stderr.Write(payload)
	}
	return err
}
