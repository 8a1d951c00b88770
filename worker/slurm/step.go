package slurm

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ringside/formats/slurm"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/rsh"
	"ringside/worker/supervisor"
	"ringside/worker/tasklink"
)

const (
	// killWait is the time from the SIGTERM to the SIGKILL with which srun ends a step, as in Slurm.
	killWait = 30 * time.Second
	// askEvery is how often the server is asked about tasks that have not connected.
	askEvery = 2 * time.Second
	// greetTime is how long a connection has to prove that it is a task's.
	greetTime = time.Minute
)

// step is one run of srun. What changes belongs to the goroutine in run.
type step struct {
	job     *Job
	options *slurm.Srun
	relay   *rsh.Relay
	signals <-chan os.Signal
	key     tasklink.Key
	dir     string
	placed  wire.Step
	input   input
	outputs *outputs

	tasks []*task
	// actions come from the goroutines that read connections, the input and the server.
	actions chan func()
	readers sync.WaitGroup
	// absent counts the tasks that have neither connected nor ended, and live those that have not ended.
	absent, live int
	// sent has the signals so far, for a task that connects late.
	sent              []tasklink.Frame
	ending            bool
	waitOver, killDue <-chan time.Time
}

// task is one of the step's.
type task struct {
	id   int
	node string
	conn *tasklink.Conn // nil until it connects
	exit *wire.Exit
	// owesTaken says that it has yet to take the last piece of input.
	owesTaken      bool
	stdout, stderr *lineWriter
}

// run follows the tasks until all have ended, and returns srun's exit code.
func (s *step) run(listener net.Listener) (int, error) {
	s.outputs = newOutputs(s.job.folder, s.dir, s.options.Append)
	defer s.outputs.close()
	if err := s.listTasks(); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.actions = make(chan func())
	s.readers.Go(func() { s.accept(ctx, listener) })
	asking, stopAsking := context.WithCancel(ctx)
	defer stopAsking()
	s.readers.Go(func() { s.askServer(asking) })
	var timeLimit <-chan time.Time
	if s.options.Time > 0 {
		timeLimit = time.After(s.options.Time)
	}
	for s.live > 0 {
		if s.absent == 0 {
			stopAsking()
			s.readInput(ctx)
		}
		select {
		case action := <-s.actions:
			action()
		case received := <-s.signals:
			s.forward(received.(syscall.Signal))
		case <-s.waitOver:
			s.end(syscall.SIGKILL, fmt.Sprintf("First task exited %v ago", s.options.Wait))
		case <-timeLimit:
			s.end(syscall.SIGTERM, "The step has reached its time limit")
		case <-s.killDue:
			s.broadcast(tasklink.End, syscall.SIGKILL)
		}
	}
	cancel()
	listener.Close()
	s.readers.Wait()
	if len(s.sent) == 0 { // A job that is being stopped needs its grace.
		s.awaitRelease()
	}
	return exitCode(s.tasks), nil
}

func (s *step) listTasks() error {
	for _, count := range s.placed.Counts {
		s.live += count
	}
	s.absent = s.live
	s.tasks = make([]*task, s.live)
	for node, ids := range s.placed.TaskIDs() {
		for _, id := range ids {
			t := &task{id: id, node: s.job.Names[s.placed.Places[node]]}
			if err := s.openOutputs(t, node); err != nil {
				return err
			}
			s.tasks[id] = t
		}
	}
	return nil
}

// ask has the step's own goroutine do something, unless ctx ends first.
func (s *step) ask(ctx context.Context, action func()) {
	select {
	case s.actions <- action:
	case <-ctx.Done():
	}
}

func (s *step) accept(ctx context.Context, listener net.Listener) {
	for ctx.Err() == nil {
		accepted, err := listener.Accept()
		if err == nil {
			s.readers.Go(func() { s.serve(ctx, accepted) })
			continue
		}
		select { // It may be out of descriptors for now.
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
		}
	}
}

// serve reads one connection. It writes the task's output itself, so a full pipe holds up no signal.
func (s *step) serve(ctx context.Context, accepted net.Conn) {
	defer accepted.Close()
	defer context.AfterFunc(ctx, func() { accepted.Close() })()
	greeting, cancel := context.WithTimeout(ctx, greetTime)
	conn, id, err := s.key.Greet(greeting, accepted)
	cancel()
	if err != nil || id < 0 || id >= len(s.tasks) {
		return
	}
	t := s.tasks[id]
	ended := func(exit wire.Exit) {
		t.stdout.flush()
		t.stderr.flush()
		s.ask(ctx, func() { s.exited(t, exit) })
	}
	s.ask(ctx, func() { s.connected(t, &conn) })
	for {
		frame, err := conn.Receive()
		switch {
		case err != nil:
			ended(lost(err))
			return
		case frame.Kind == tasklink.Stdout:
			t.stdout.write(frame.Data)
		case frame.Kind == tasklink.Stderr:
			t.stderr.write(frame.Data)
		case frame.Kind == tasklink.Taken:
			s.ask(ctx, func() { s.taken(t) })
		case frame.Kind == tasklink.Exit:
			var exit wire.Exit
			if err := json.Unmarshal(frame.Data, &exit); err != nil {
				exit = lost(err)
			}
			ended(exit)
		}
	}
}

func lost(err error) wire.Exit {
	return wire.Exit{Code: exitFailed, Cause: &spec.Cause{Evidence: "lost the connection to its node: " + err.Error()}}
}

// askServer learns of tasks that ended without reaching srun.
func (s *step) askServer(ctx context.Context) {
	for {
		select {
		case <-time.After(askEvery):
		case <-ctx.Done():
			return
		}
		ended, err := s.recordedExits(ctx)
		if err != nil {
			continue
		}
		s.ask(ctx, func() {
			for _, t := range s.tasks {
				// One with no cause has run, so it had connected, and its output is on the way.
				if exit, has := ended.Exits[t.id]; has && t.conn == nil && exit.Cause != nil {
					s.exited(t, exit)
				}
			}
		})
	}
}

func (s *step) connected(t *task, conn *tasklink.Conn) {
	if t.conn == nil && t.exit == nil {
		s.absent--
	}
	t.conn = conn
	for _, frame := range s.sent {
		t.send(frame)
	}
	if !s.input.isFor(t) {
		t.send(tasklink.Frame{Kind: tasklink.Input})
	}
}

// send leaves an error for the connection's reader to find.
func (t *task) send(frame tasklink.Frame) {
	if t.conn != nil && t.exit == nil {
		_ = t.conn.Send(frame)
	}
}

func (s *step) exited(t *task, exit wire.Exit) {
	if t.exit != nil {
		return
	}
	t.exit = &exit
	s.taken(t)
	s.live--
	if t.conn == nil {
		s.absent--
	}
	if s.options.Wait > 0 && s.waitOver == nil {
		s.waitOver = time.After(s.options.Wait)
	}
	if exit.Code == 0 {
		return
	}
	if exit.Cause != nil {
		fmt.Fprintf(os.Stderr, "srun: error: task %d on %s: %s\n", t.id, t.node, strings.TrimSpace(exit.Cause.Evidence+". "+exit.Cause.Advice))
	}
	fmt.Fprintf(os.Stderr, "srun: error: %s: task %d: %s\n", t.node, t.id, describe(exit))
	if s.options.KillOnBadExit && !s.isStopping() {
		s.end(syscall.SIGTERM, fmt.Sprintf("Terminating StepId=%s.%d", s.job.Pattern.JobID, s.placed.Number))
	}
}

// describe words an exit as Slurm does, which is how programs that read logs know it.
func describe(exit wire.Exit) string {
	signal := unix.SignalNum(exit.Signal)
	if signal == 0 {
		return fmt.Sprintf("Exited with exit code %d", exit.Code)
	}
	name := signal.String()
	return strings.ToUpper(name[:1]) + name[1:]
}

// isStopping reports whether the whole job is being stopped, so that each task hears from its own supervisor and has the job's grace.
func (s *step) isStopping() bool {
	_, err := os.Lstat(filepath.Join(s.job.folder, supervisor.StoppingFile))
	return err == nil
}

func (s *step) forward(signal syscall.Signal) {
	if signal != syscall.SIGTERM {
		s.broadcast(tasklink.Signal, signal)
		return
	}
	if !s.isStopping() { // Slurm kills the tasks at once, so scripts count on the step's end.
		s.end(signal, "Got SIGTERM; tasks that have not ended in "+killWait.String()+" are killed")
		return
	}
	// A task that has not started by now never will.
	for _, t := range s.tasks {
		if t.conn == nil {
			s.exited(t, wire.Exit{Code: 128 + int(signal), Signal: unix.SignalName(signal)})
		}
	}
}

// end stops the tasks that are left. Only the first reason counts.
func (s *step) end(signal syscall.Signal, why string) {
	if s.live == 0 || s.ending {
		return
	}
	s.ending = true
	fmt.Fprintln(os.Stderr, "srun:", why)
	s.broadcast(tasklink.End, signal)
	s.killDue = time.After(killWait)
}

func (s *step) broadcast(kind tasklink.Kind, signal syscall.Signal) {
	frame := tasklink.Frame{Kind: kind, Data: []byte{byte(signal)}}
	if !slices.ContainsFunc(s.sent, func(f tasklink.Frame) bool { return f.Kind == kind && f.Data[0] == frame.Data[0] }) {
		s.sent = append(s.sent, frame)
	}
	for _, t := range s.tasks {
		t.send(frame)
	}
}

func (s *step) note(text string) {
	if !s.options.Quiet {
		fmt.Fprintln(os.Stderr, "srun:", text)
	}
}

// exitCode is the highest of the tasks'. As in Slurm, one that a signal ended counts before any that exited.
func exitCode(tasks []*task) int {
	exited, signalled := 0, 0
	for _, t := range tasks {
		if t.exit.Signal != "" {
			signalled = max(signalled, t.exit.Code)
		}
		exited = max(exited, t.exit.Code)
	}
	if signalled != 0 {
		return signalled
	}
	return exited
}
