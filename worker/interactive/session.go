// Package interactive connects a process's terminal, or its pipes, to a client. The
// supervisor starts and reaps the process. Nothing that passes here is written to disk.
package interactive

import (
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"ringside/wire/terminal"
)

// alivePace bounds how long a client's loss goes unseen while the process does not read its input.
const alivePace = 2 * time.Second

var (
	takenOver  = terminal.Exit{Code: terminal.ExitUnknown, Reason: "another client has attached to the shell"}
	shellEnded = terminal.Exit{Code: terminal.ExitUnknown, Reason: "the shell has ended"}
	hasPipes   = terminal.Exit{Code: terminal.ExitUnknown, Reason: "the shell was opened without a terminal, and so has only one client"}
)

// Session is the input and output of one process.
type Session struct {
	stdio *stdio
	// lasting says that the process goes on without a client, and that another may attach.
	lasting bool
	pieces  chan piece
	joining chan *Client
	exit    chan terminal.Exit
	done    chan struct{}
	client  atomic.Pointer[Client] // nil between two
	tasks   sync.WaitGroup

	// These belong to the goroutine in Run.
	clients int
	history history
}

// piece is output that was read at once.
type piece struct {
	kind terminal.Kind
	data []byte
}

// Open makes the terminal or the pipes that the first client asks for, and gives them to an account, unless that is nil.
// The session of a shell is lasting if it has a terminal.
func Open(first *Client, account *syscall.Credential, shell bool) (*Session, error) {
	open := openPipes
	if wanted := first.start.Terminal; wanted != nil {
		open = func() (*stdio, error) { return openTerminal(wanted.Size) }
	}
	files, err := open()
	if err != nil {
		return nil, err
	}
	if account != nil {
		for _, file := range files.theirs {
			_ = file.Chown(int(account.Uid), -1) // or opening /dev/stdout would be refused
		}
	}
	s := &Session{
		stdio:   files,
		lasting: shell && files.isTerminal(),
		pieces:  make(chan piece),
		joining: make(chan *Client),
		exit:    make(chan terminal.Exit, 1),
		done:    make(chan struct{}),
	}
	s.client.Store(first)
	return s, nil
}

// Connect has a process start with the session's descriptors, as the leader of a Unix session of its own.
func (s *Session) Connect(attributes *syscall.ProcAttr) {
	attributes.Files = nil
	for _, file := range s.stdio.theirs {
		attributes.Files = append(attributes.Files, file.Fd())
	}
	attributes.Sys.Setpgid = false
	attributes.Sys.Setsid = true
	attributes.Sys.Setctty = s.HasTerminal()
}

// HasTerminal is false for a process with pipes.
func (s *Session) HasTerminal() bool { return s.stdio.isTerminal() }

// Exited says how the process ended, or that it did not start. It is called once, and does not block.
func (s *Session) Exited(exit terminal.Exit) {
	s.exit <- exit
	if s.HasTerminal() { // A background process may keep it open. As under ssh, only pipes are read to their end.
		_ = s.stdio.output.SetReadDeadline(time.Now())
	}
}

// Join gives the session to another client.
func (s *Session) Join(next *Client) {
	if !s.lasting {
		next.Dismiss(hasPipes)
		return
	}
	// The present client may be a sleeping laptop, to which a write never ends.
	hurrying := time.AfterFunc(drainTimeout, s.hurry)
	defer hurrying.Stop()
	select {
	case s.joining <- next:
	case <-s.done:
		next.Dismiss(shellEnded)
	}
}

// End makes Run return in a moment, even if the client does not read, or a process outside the allocation holds a pipe.
func (s *Session) End() {
	s.hurry()
	time.AfterFunc(drainTimeout, s.stdio.close)
}

func (s *Session) hurry() {
	if c := s.client.Load(); c != nil {
		c.hurry()
	}
}

// Run is called once the process has started or failed to. It returns when the client has had all
// the output and the exit, or has gone from a session that is not lasting.
func (s *Session) Run() {
	closeAll(s.stdio.theirs...)
	s.tasks.Go(s.readOutput)
	s.welcome(s.client.Load(), 0)
	exit, ended := s.passOutput()
	close(s.done)
	s.stdio.close()
	if c := s.client.Load(); c != nil && ended && c.writer.WriteJSON(terminal.KindExit, exit) == nil {
		<-c.gone
	}
	s.drop()
	s.tasks.Wait()
}

// passOutput reports whether the process and its output ended before the client went.
func (s *Session) passOutput() (terminal.Exit, bool) {
	alive := time.NewTicker(alivePace)
	defer alive.Stop()
	pieces := s.pieces
	var exited chan terminal.Exit // nil until the output has ended
	for s.lasting || s.client.Load() != nil {
		var gone chan struct{}
		if c := s.client.Load(); c != nil {
			gone = c.gone
		}
		select {
		case p, more := <-pieces:
			if !more {
				pieces = nil
				exited = s.exit
				continue
			}
			if s.lasting {
				s.history.add(p.data)
			}
			s.send(p.kind, p.data)
		case exit := <-exited:
			return exit, true
		case next := <-s.joining:
			s.replaceClient(next)
		case <-alive.C:
			s.send(terminal.KindAlive, nil)
		case <-gone:
			s.drop()
		}
	}
	return terminal.Exit{}, false
}

func (s *Session) replaceClient(next *Client) {
	var offset int64
	if resume := next.start.Resume; resume != nil {
		if resume.Client != s.clients {
			next.Dismiss(takenOver)
			return
		}
		offset = resume.Offset
	}
	if previous := s.client.Swap(next); previous != nil {
		previous.Dismiss(takenOver)
	}
	if wanted := next.start.Terminal; wanted != nil {
		s.stdio.resize(wanted.Size)
	}
	s.welcome(next, offset)
}

// welcome starts to take the present client's input, and sends it the output that it has missed.
func (s *Session) welcome(c *Client, offset int64) {
	if c.start.Resume == nil || s.clients == 0 {
		s.clients++
	}
	atEOF := sync.OnceFunc(func() { s.tasks.Go(func() { c.endInput(s.stdio) }) })
	s.tasks.Go(func() { c.passInput(s.stdio, atEOF) })
	missed, start := s.history.since(offset)
	if c.writer.WriteJSON(terminal.KindStarted, terminal.Started{Client: s.clients, Offset: start}) != nil {
		s.drop()
	}
	for data := range slices.Chunk(missed, terminal.PieceBytes) {
		s.send(terminal.KindOutput, data)
	}
}

// send waits for a slow client, and so in the end does the process.
func (s *Session) send(kind terminal.Kind, data []byte) {
	if c := s.client.Load(); c != nil && c.writer.Write(kind, data) != nil {
		s.drop()
	}
}

func (s *Session) drop() {
	if c := s.client.Swap(nil); c != nil {
		c.conn.Close()
	}
}

// readOutput closes pieces at the end of all output.
func (s *Session) readOutput() {
	defer close(s.pieces)
	var reading sync.WaitGroup
	defer reading.Wait()
	if s.stdio.stderr != nil {
		reading.Go(func() { s.read(s.stdio.stderr, terminal.KindStderr) })
	}
	s.read(s.stdio.output, terminal.KindOutput)
}

func (s *Session) read(from *os.File, kind terminal.Kind) {
	buffer := make([]byte, terminal.PieceBytes)
	for {
		n, err := from.Read(buffer)
		s.offer(kind, slices.Clone(buffer[:n]))
		if errors.Is(err, os.ErrDeadlineExceeded) {
			s.offer(kind, s.stdio.drain())
		}
		if err != nil {
			return
		}
	}
}

func (s *Session) offer(kind terminal.Kind, output []byte) {
	for data := range slices.Chunk(output, terminal.PieceBytes) {
		select {
		case s.pieces <- piece{kind, data}:
		case <-s.done:
		}
	}
}
