package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"ringside/spec"
	"ringside/worker/mask"
	"ringside/worker/proc"
	"ringside/worker/tasklink"
)

// TaskVariable holds a task's process number, by which what it leaves behind is found.
const TaskVariable = "RINGSIDE_TASK"

const (
	// dialPatience is how long a task tries to reach its srun.
	dialPatience = time.Minute
	// drainTimeout is how long a supervisor that has finished waits for srun to take the last output.
	drainTimeout = 5 * time.Second
)

// Task makes a process a task of srun. Its Env is then its whole environment, apart from Defaults.
type Task struct {
	ID int `json:"id"`
	// Address and Seed are those of wire.StepLaunch.
	Address string `json:"address"`
	Seed    []byte `json:"seed"`
	Merged  bool   `json:"merged,omitempty"`
	// Failure says why it cannot start. srun is told so.
	Failure *spec.Cause `json:"failure,omitempty"`

	link *link // set once it has reached srun
}

// tasks is what a supervisor's links to srun share.
type tasks struct {
	// ctx ends when no process is left.
	ctx    context.Context
	cancel context.CancelFunc
	// actions are carried out by the supervisor's own goroutine.
	actions    chan func()
	goroutines sync.WaitGroup
	links      map[*link]bool
	// over has the tasks whose srun has hung up since the last sweep.
	over  []*child
	sweep <-chan time.Time
}

func newTasks() *tasks {
	ctx, cancel := context.WithCancel(context.Background())
	return &tasks{ctx: ctx, cancel: cancel, actions: make(chan func()), links: map[*link]bool{}}
}

// ask reports whether the supervisor was still there to take the action.
func (t *tasks) ask(action func()) bool {
	select {
	case t.actions <- action:
		return true
	case <-t.ctx.Done():
		return false
	}
}

// release lets the pumps run dry, however slowly srun reads.
func (t *tasks) release() {
	t.cancel()
	for l := range t.links {
		l.release()
		_ = l.conn.SetDeadline(time.Now().Add(drainTimeout))
	}
}

// finish sends what is left, once the pumps are closed.
func (t *tasks) finish() {
	for l := range t.links {
		l.finish()
	}
	t.goroutines.Wait()
}

// startTask starts a task once it has reached its srun, so that none starts for an srun that has gone.
func (s *supervisor) startTask(p Process) {
	s.tasks.goroutines.Go(func() {
		conn, err := dialSrun(s.tasks.ctx, p.Task)
		taken := s.tasks.ask(func() { s.startLinked(p, conn, err) })
		if !taken && err == nil {
			conn.Drop()
		}
	})
}

func dialSrun(ctx context.Context, task *Task) (tasklink.Conn, error) {
	key, err := tasklink.NewKey(task.Seed)
	if err != nil {
		return tasklink.Conn{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialPatience)
	defer cancel()
	return backoff.Retry(ctx, func() (tasklink.Conn, error) {
		conn, err := key.Dial(ctx, task.Address, task.ID)
		if errors.Is(err, syscall.ECONNREFUSED) {
			return conn, backoff.Permanent(err)
		}
		return conn, err
	})
}

func (s *supervisor) startLinked(p Process, conn tasklink.Conn, dialErr error) {
	switch {
	case s.kill != nil && dialErr == nil:
		conn.Drop()
		return
	case s.kill != nil:
		return
	case dialErr != nil && p.Task.Failure == nil:
		p.Task.Failure = &spec.Cause{Code: spec.CausePeerUnreachable, Evidence: fmt.Sprintf("cannot reach srun at %s: %v", p.Task.Address, dialErr),
			Advice: "Unless srun was killed, check the --address of its node's worker, and that no firewall keeps the job's nodes apart."}
	}
	if dialErr != nil {
		s.start(p, nil)
		return
	}
	l := newLink(conn)
	s.tasks.links[l] = true
	p.Task.link = l
	earlierTails := len(s.tails)
	c := s.start(p, nil)
	c.tails = s.tails[earlierTails:]
	s.tasks.goroutines.Go(l.send)
	s.tasks.goroutines.Go(l.feed)
	s.tasks.goroutines.Go(func() {
		l.receive(func(signal syscall.Signal, ends bool) { s.tasks.ask(func() { s.signalTask(c, signal, ends) }) })
		s.tasks.ask(func() {
			delete(s.tasks.links, l)
			s.endTask(c)
		})
	})
}

// taskStdio makes a task's pipes, and returns its standard input, output and error.
func (s *supervisor) taskStdio(p Process, c *child) (stdio []*os.File, err error) {
	if p.Task.Failure != nil {
		return nil, p.Task.Failure
	}
	input, feed, err := pipeFor(p.Account)
	if err != nil {
		return nil, err
	}
	stdio = append(stdio, input)
	c.link.input = feed
	for _, kind := range []tasklink.Kind{tasklink.Stdout, tasklink.Stderr} {
		r, w, err := pipeFor(p.Account)
		if err != nil {
			return stdio, err
		}
		stdio = append(stdio, w)
		sink := &taskSink{kind: kind, link: c.link, log: c.log, masker: mask.New(s.secrets)}
		c.log.share()
		c.flushes = append(c.flushes, sink.flush)
		c.pumps = append(c.pumps, startPump(r, sink))
		if p.Task.Merged {
			break
		}
	}
	return stdio, nil
}

// signalTask signals a task's process group. A signal with which srun ends it makes its exit no failure of its own.
func (s *supervisor) signalTask(c *child, signal syscall.Signal, ends bool) {
	s.reap() // what has already ended did so by itself
	pid := c.status.Identity.PID
	if s.running[pid] != c {
		return
	}
	c.ended = c.ended || ends
	if signal == syscall.SIGKILL {
		s.killTasks(c)
		return
	}
	_ = syscall.Kill(-pid, signal) // it is not reaped, so the group is still its own
}

// endTask is for a task whose step is over. The tasks of a step end together, and share one search for what is left of them.
func (s *supervisor) endTask(c *child) {
	const together = 10 * time.Millisecond
	if len(s.tasks.over) == 0 {
		s.tasks.sweep = time.After(together)
	}
	s.tasks.over = append(s.tasks.over, c)
}

// sweepTasks kills what is left of the tasks that are over. While the allocation is stopping, that keeps its grace.
func (s *supervisor) sweepTasks() {
	over := s.tasks.over
	s.tasks.over = nil
	if s.kill != nil {
		return
	}
	s.reap()
	s.killTasks(over...)
	for _, c := range over {
		c.ended = true
		for _, t := range c.tails { // A job may run thousands of steps.
			t.close()
		}
	}
}

// killTasks kills tasks with their descendants, and the orphans that they have left.
func (s *supervisor) killTasks(tasks ...*child) {
	self := os.Getpid()
	numbers := map[string]bool{}
	for _, c := range tasks {
		numbers[strconv.Itoa(c.status.ID)] = true
	}
	family, _ := proc.Family(func(p proc.Process) bool { // The allocation's end takes any that are missed.
		listed := s.running[p.PID]
		return p.Parent == self && (slices.Contains(tasks, listed) || listed == nil && numbers[p.Variable(TaskVariable)])
	})
	for _, c := range tasks {
		if pid := c.status.Identity.PID; s.running[pid] == c {
			_ = syscall.Kill(-pid, syscall.SIGKILL)
		}
	}
	for _, p := range family {
		p.Signal(syscall.SIGKILL)
	}
}

// taskSink passes one of a task's streams to its log and to srun.
type taskSink struct {
	kind tasklink.Kind
	link *link
	log  *logSink

	mu     sync.Mutex
	masker mask.Masker
}

func (t *taskSink) write(data []byte) { t.pass(data, false) }

func (t *taskSink) flush() { t.pass(nil, true) }

func (t *taskSink) pass(data []byte, end bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if masked := t.masker.Mask(data, end); len(masked) > 0 {
		t.log.writeMasked(masked)
		t.link.add(t.kind, masked)
	}
}

func (t *taskSink) awaitRoom() { t.link.awaitRoom() }

func (t *taskSink) close() {
	t.flush()
	t.log.unshare()
}

// reportExit tells srun how a task ended, after its output. That waits a moment for a child, such as a tee, that is still writing.
func (s *supervisor) reportExit(c *child, status Status) {
	const straggling = time.Second
	if c.link == nil {
		return
	}
	exit := *status.Exit
	pumps := c.pumps
	c.link.unfinished.Add(1)
	s.tasks.goroutines.Go(func() {
		defer c.link.unfinished.Done()
		over, cancel := context.WithTimeout(s.tasks.ctx, straggling)
		defer cancel()
		for _, p := range pumps {
			select {
			case <-p.done:
			case <-over.Done():
			}
		}
		c.link.addExit(exit)
	})
}
