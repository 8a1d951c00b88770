package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ringside/wire"
	"ringside/wire/terminal"
	"ringside/worker/interactive"
	"ringside/worker/proc"
)

// SessionRequest opens an interactive session. Such a session is in neither the journal nor the spool.
type SessionRequest struct {
	Start terminal.Start `json:"start"`
	// Process is nil for the allocation's shell.
	Process *Process `json:"process,omitempty"`
}

// OpenSession returns a connection to the supervisor in dir, over which the frames of package terminal pass.
func OpenSession(dir string, request SessionRequest) (*net.UnixConn, error) {
	conn, err := proc.Dial(filepath.Join(dir, sessionsFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("the run was started by an older worker, which has no terminals; use exec without -i and -t")
	case errors.Is(err, syscall.ECONNREFUSED):
		return nil, errors.New("the run has ended on this node")
	case err != nil:
		return nil, err
	}
	if err := terminal.NewWriter(conn).WriteJSON(terminal.KindStart, request); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

var runEnded = terminal.Exit{Code: terminal.ExitUnknown, Reason: "the run has ended", Stopped: true}

// sessions are an allocation's interactive sessions. Their goroutines leave starting and signalling to the supervisor's.
type sessions struct {
	requests chan sessionRequest
	ended    chan *child // whose client has had its exit, or has gone
	open     map[*child]bool
	shell    shell

	closing context.Context
	stop    context.CancelFunc
	tasks   sync.WaitGroup
}

type sessionRequest struct {
	client  *interactive.Client
	process *Process
}

// listen leaves the allocation without sessions if it fails, which is no reason to fail its ranks.
func (v *sessions) listen(dir string) {
	v.requests = make(chan sessionRequest)
	v.ended = make(chan *child)
	v.open = map[*child]bool{}
	v.closing, v.stop = context.WithCancel(context.Background())
	listener, err := proc.Listen(filepath.Join(dir, sessionsFile))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return
	}
	context.AfterFunc(v.closing, func() { listener.Close() })
	v.tasks.Go(func() {
		for v.closing.Err() == nil {
			conn, err := listener.Accept()
			switch {
			case err == nil:
				v.tasks.Go(func() { v.receive(conn) })
			case !errors.Is(err, net.ErrClosed):
				time.Sleep(100 * time.Millisecond) // out of descriptors
			}
		}
	})
}

func (v *sessions) receive(conn net.Conn) {
	var request SessionRequest
	reader := terminal.NewReader(conn, wire.MaxMessageBytes)
	keep := context.AfterFunc(v.closing, func() { conn.Close() })
	err := reader.ReadStart(&request)
	if !keep() || err != nil {
		conn.Close()
		return
	}
	client := interactive.NewClient(conn, reader, request.Start)
	select {
	case v.requests <- sessionRequest{client, request.Process}:
	case <-v.closing.Done():
		client.Dismiss(runEnded)
	}
}

func (v *sessions) run(c *child) {
	v.open[c] = true
	v.tasks.Go(func() {
		c.session.Run()
		select {
		case v.ended <- c:
		case <-v.closing.Done():
		}
	})
}

func (v *sessions) dismiss(client *interactive.Client, exit terminal.Exit) {
	v.tasks.Go(func() { client.Dismiss(exit) })
}

// close is called when no process is left. Clients get a moment to read the last output.
func (v *sessions) close() {
	v.stop()
	for c := range v.open {
		c.session.End()
	}
	v.tasks.Wait()
}

func (s *supervisor) serveSession(request sessionRequest) {
	switch {
	case s.kill != nil:
		s.sessions.dismiss(request.client, runEnded)
	case request.process == nil:
		s.attachShell(request.client)
	default:
		s.startExec(*request.process, request.client)
	}
}

func (s *supervisor) startExec(p Process, client *interactive.Client) {
	session, err := interactive.Open(client, p.Account, false)
	if err != nil {
		s.sessions.dismiss(client, terminal.Exit{Code: terminal.ExitUnknown, Reason: err.Error()})
		return
	}
	c := &child{kind: p.Kind, status: Status{ID: p.ID}, session: session, execSession: true, noSignal: true, contained: p.Outer != nil}
	if pid, err := s.spawn(p, environment(p), c); err == nil {
		s.started(pid, c)
	} else {
		session.Exited(notStarted(failedStart(p, err)))
	}
	s.sessions.run(c)
}

func notStarted(exit *wire.Exit) terminal.Exit {
	return terminal.Exit{Code: exit.Code, Reason: exit.Cause.Evidence}
}

func (s *supervisor) exitedInSession(c *child, exit *wire.Exit) {
	if s.kill != nil {
		c.session.Exited(runEnded)
	} else {
		c.session.Exited(terminal.Exit{Code: exit.Code, Signal: exit.Signal})
	}
	if c.execSession {
		return
	}
	c.log.close()
	exit.Cause = explainKill(exit, "", s.oomKillsSince(c))
	s.sessions.shell.exit = exit
}

// sessionEnded hangs up on a process whose client has gone. A shell passes that on to its jobs, but a container's runtime does not.
func (s *supervisor) sessionEnded(c *child) {
	delete(s.sessions.open, c)
	pid := c.status.Identity.PID
	switch {
	case s.running[pid] != c:
	case c.contained:
		hangUpAll(pid)
	default:
		hangUp(pid)
	}
}

// hangUpTerminals is for interactive shells, which ignore SIGTERM.
func (s *supervisor) hangUpTerminals() {
	for pid, c := range s.running {
		if c.session != nil && c.session.HasTerminal() {
			hangUpAll(pid)
		}
	}
}

// hangUpAll hangs up on each group in the Unix session of a child that is not reaped.
func hangUpAll(leader int) {
	groups := map[int]bool{leader: true}
	family, _ := proc.Family(func(p proc.Process) bool { return p.PID == leader }) // its own group is reached in any case
	for _, p := range family {
		if session, err := unix.Getsid(p.PID); err == nil && session == leader {
			groups[p.Group] = true
		}
	}
	for group := range groups {
		hangUp(group)
	}
}

func hangUp(group int) {
	_ = syscall.Kill(-group, syscall.SIGHUP) // it may have ended
	_ = syscall.Kill(-group, syscall.SIGCONT)
}
