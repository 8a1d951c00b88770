package supervisor

import (
	"errors"
	"os"
	"slices"
	"syscall"

	"ringside/spec"
	"ringside/worker/interactive"
	"ringside/worker/mask"
	"ringside/worker/proc"
	"ringside/worker/tensorboard"
)

// child is a process of the allocation's list.
type child struct {
	kind        Kind
	status      Status
	log         *logSink
	pumps       []*pump
	session     *interactive.Session // nil unless its input and output are a client's
	execSession bool
	contained   bool // it is a container's runtime
	noSignal    bool
	oomKills    int // the kernel's count when it started
	// flushes make its sinks pass on the bytes that they hold back.
	flushes []func()
	// link is nil unless it is a task that has reached its srun, and ended says that srun has stopped it.
	link  *link
	ended bool
	tails []*tail // of a task
}

// start records the process as running, or as having failed to start. session is nil for all but a shell.
func (s *supervisor) start(p Process, session *interactive.Session) *child {
	c := &child{
		session:     session,
		kind:        p.Kind,
		execSession: p.ExecSession,
		contained:   p.Outer != nil,
		noSignal:    p.NoSignal,
		status:      Status{ID: p.ID, Slots: p.Slots},
		oomKills:    oomKills(),
		log:         newLogSink(s.dir, p.ID, mask.New(s.secrets), s.journal),
	}
	if p.Task != nil {
		c.link = p.Task.link
	}
	if p.TensorBoard != nil && s.events == nil {
		s.followEvents(p)
	}
	env := environment(p)
	pid, err := s.spawn(p, env, c)
	s.pumps = append(slices.DeleteFunc(s.pumps, (*pump).ended), c.pumps...)
	if err == nil {
		s.started(pid, c)
	} else {
		p.Args[0] = s.mask(p.Args[0])
		c.status.Exit = failedStart(p, err)
		c.log.write([]byte("ringside: " + c.status.Exit.Cause.Evidence + "\n"))
		c.status.Exit.LogBytes = c.log.settle()
		c.log.close()
		s.reportExit(c, c.status)
	}
	if p.Metrics != "" {
		s.tails = append(s.tails, startTail(metricsTail, p.Metrics, s.dir, p.ID, mask.New(s.secrets), func() { s.journal.wrote(p.ID) }))
	}
	if p.Metrics != "" && p.Task == nil { // A task's environment is never stored in clear.
		s.spoolEnvironment(p, env)
	}
	if p.ProbeSteps != "" { // It holds only the probe's own names and numbers, which a short secret's mask would corrupt.
		s.tails = append(s.tails, startTail(probeTail, p.ProbeSteps, s.dir, p.ID, mask.Masker{}, func() { s.journal.probed(p.ID) }))
	}
	if p.Metrics != "" || p.ProbeLogged != "" || p.TensorBoard != nil {
		logged := startTail(loggedTail, p.ProbeLogged, s.dir, p.ID, mask.New(s.secrets), func() { s.journal.wrote(p.ID) })
		s.tails = append(s.tails, logged)
		if p.TensorBoard != nil {
			s.events.Add(tensorboard.Process{PID: pid, Number: p.ID, Add: logged.add})
		}
	}
	s.journal.add(Record{Process: new(c.status)})
	return c
}

func (s *supervisor) started(pid int, c *child) {
	found, _ := proc.Find(pid) // it is there until we reap it
	c.status.Identity = proc.ID{PID: pid, Start: found.Start}
	s.running[pid] = c
	s.limiter.started(pid, c)
	if !c.execSession {
		s.ranks++
	}
}

// followEvents starts to read TensorBoard's files, for all of the allocation's processes.
func (s *supervisor) followEvents(first Process) {
	m := mask.New(s.secrets)
	s.events = tensorboard.Start(*first.TensorBoard, first.Account, func(warning spec.Cause) {
		warning.Evidence = m.Text(warning.Evidence)
		s.journal.add(Record{Warning: &warning})
	})
}

func (s *supervisor) mask(text string) string {
	m := mask.New(s.secrets)
	return m.Text(text)
}

func (s *supervisor) spawn(p Process, env map[string]string, c *child) (pid int, err error) {
	if p.Outer != nil {
		env = p.Outer
	}
	stdio, err := s.ownStdio(p, c)
	for _, file := range stdio {
		defer file.Close()
	}
	if err != nil {
		return 0, err
	}
	path := s.self.Path()
	if p.Kind != KindCPURank {
		path, err = lookUp(p.Args[0], p.Dir, env)
		if errors.As(err, new(notOnPath)) && p.isPrivate("PATH") { // Everyone reads a cause.
			return 0, notOnPath(spec.PrivateMask)
		}
		if err != nil {
			return 0, err
		}
	}
	// In a group of its own, a script's "kill 0" spares its siblings and us.
	attributes := syscall.ProcAttr{Dir: p.Dir, Env: proc.Environ(env), Sys: &syscall.SysProcAttr{Setpgid: true, Credential: p.Account}}
	if c.session != nil {
		c.session.Connect(&attributes)
		return s.fork(p, path, attributes)
	}
	sinks := []sink{c.log}
	if p.Kind != KindCommand {
		sinks = append(sinks, newEventSink(s.dir, p.ID, s.journal))
	}
	if stdio != nil {
		sinks = nil
	}
	var pipes []uintptr
	for _, sink := range sinks {
		r, w, err := pipeFor(p.Account)
		if err != nil {
			return 0, err
		}
		defer w.Close()
		pipes = append(pipes, w.Fd())
		c.pumps = append(c.pumps, startPump(r, sink))
	}
	attributes.Files = descriptors(stdio, pipes)
	return s.fork(p, path, attributes)
}

func (s *supervisor) fork(p Process, path string, attributes syscall.ProcAttr) (pid int, err error) {
	start := func() error {
		return proc.WithoutSyslog(func() (err error) {
			pid, err = s.limiter.forkExec(path, p.Args, attributes)
			return err
		})
	}
	if p.CPUs == nil {
		err = start()
	} else {
		err = proc.Bound(p.CPUs, p.MemoryNode, start)
	}
	return pid, err
}

// ownStdio returns the standard input, output and error of a batch script or a task, and nil for any other process.
// If output and error share a file, there are only two.
func (s *supervisor) ownStdio(p Process, c *child) ([]*os.File, error) {
	switch {
	case p.Batch != nil:
		return s.batchStdio(p, c)
	case p.Task != nil:
		return s.taskStdio(p, c)
	}
	return nil, nil
}

func descriptors(stdio []*os.File, pipes []uintptr) []uintptr {
	if stdio != nil {
		return []uintptr{stdio[0].Fd(), stdio[1].Fd(), stdio[len(stdio)-1].Fd()}
	}
	return append([]uintptr{os.Stdin.Fd(), pipes[0]}, pipes...) // 1 and 2 share a pipe; events are 3
}

func pipeFor(account *syscall.Credential) (r, w *os.File, err error) {
	r, w, err = os.Pipe()
	if err == nil && account != nil {
		_ = w.Chown(int(account.Uid), -1) // or opening /dev/stdout would be refused
	}
	return r, w, err
}
