package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/proc"
	"ringside/worker/spool"
	"ringside/worker/tensorboard"
)

// The exit codes that a shell gives for a program that it cannot start.
const (
	exitCannotRun = 126
	exitNotFound  = 127
)

// defaultPath is searched when a process has no PATH.
const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// child is a process of the allocation's list.
type child struct {
	kind        Kind
	status      Status
	log         *logSink
	pumps       []*pump
	execSession bool
	oomKills    int // the kernel's count when it started
}

// start records the process as running, or as having failed to start.
func (s *supervisor) start(p Process) {
	c := &child{
		kind:        p.Kind,
		execSession: p.ExecSession,
		status:      Status{ID: p.ID, Slots: p.Slots},
		oomKills:    oomKills(),
		log:         newLogSink(s.dir, p.ID, newMasker(s.secrets), s.journal),
	}
	if p.TensorBoard != nil && s.events == nil {
		s.followEvents(p)
	}
	env := environment(p)
	pid, err := s.spawn(p, env, c)
	s.pumps = append(slices.DeleteFunc(s.pumps, (*pump).ended), c.pumps...)
	if err == nil {
		found, _ := proc.Find(pid) // it is there until we reap it
		c.status.Identity = proc.ID{PID: pid, Start: found.Start}
		s.running[pid] = c
		if !p.ExecSession {
			s.ranks++
		}
	} else {
		p.Args[0] = s.mask(p.Args[0])
		c.status.Exit = failedStart(p, err)
		c.log.write([]byte("ringside: " + c.status.Exit.Cause.Evidence + "\n"))
		c.status.Exit.LogBytes = c.log.settle()
		c.log.close()
	}
	if p.Metrics != "" {
		s.tails = append(s.tails, startTail(metricsTail, p.Metrics, s.dir, p.ID, newMasker(s.secrets), func() { s.journal.wrote(p.ID) }))
		s.spoolEnvironment(p.ID, env)
	}
	if p.ProbeSteps != "" { // It holds only the probe's own names and numbers, which a short secret's mask would corrupt.
		s.tails = append(s.tails, startTail(probeTail, p.ProbeSteps, s.dir, p.ID, masker{}, func() { s.journal.probed(p.ID) }))
	}
	if p.Metrics != "" || p.ProbeLogged != "" || p.TensorBoard != nil {
		logged := startTail(loggedTail, p.ProbeLogged, s.dir, p.ID, newMasker(s.secrets), func() { s.journal.wrote(p.ID) })
		s.tails = append(s.tails, logged)
		if p.TensorBoard != nil {
			s.events.Add(tensorboard.Process{PID: pid, Number: p.ID, Add: logged.add})
		}
	}
	s.journal.add(Record{Process: new(c.status)})
}

// followEvents starts to read TensorBoard's files, for all of the allocation's processes.
func (s *supervisor) followEvents(first Process) {
	m := newMasker(s.secrets)
	s.events = tensorboard.Start(*first.TensorBoard, first.Account, func(warning spec.Cause) {
		warning.Evidence = string(m.mask([]byte(warning.Evidence), true))
		s.journal.add(Record{Warning: &warning})
	})
}

func (s *supervisor) mask(text string) string {
	m := newMasker(s.secrets)
	return string(m.mask([]byte(text), true))
}

// spoolEnvironment keeps what a rank was given, with the longest values cut until it fits one line.
func (s *supervisor) spoolEnvironment(process int, env map[string]string) {
	for name, value := range env {
		env[name] = s.mask(value)
	}
	line, _ := json.Marshal(env) // it holds only strings
	for longest := 64 << 10; len(line) >= wire.MaxEventBytes && longest > 0; longest /= 2 {
		for name, value := range env {
			if len(value) > longest {
				env[name] = value[:longest] + "…"
			}
		}
		line, _ = json.Marshal(env)
	}
	w := spool.NewWriter(spool.Dir(s.dir, process, wire.StreamEnvironment), spool.Limits{Segment: spool.SegmentBytes})
	defer w.Close()
	_ = w.Append(append(line, '\n')) // on a full disk the run goes on without it
}

func (s *supervisor) spawn(p Process, env map[string]string, c *child) (pid int, err error) {
	path := s.self.Path()
	if p.Kind != KindCPURank {
		path, err = lookUp(p.Args[0], p.Dir, env)
		if err != nil {
			return 0, err
		}
	}
	sinks := []sink{c.log}
	if p.Kind != KindCommand {
		sinks = append(sinks, newEventSink(s.dir, p.ID, s.journal))
	}
	var pipes []uintptr
	for _, sink := range sinks {
		r, w, err := os.Pipe()
		if err != nil {
			return 0, err
		}
		defer w.Close()
		if p.Account != nil {
			_ = w.Chown(int(p.Account.Uid), -1) // or opening /dev/stdout would be refused
		}
		pipes = append(pipes, w.Fd())
		c.pumps = append(c.pumps, startPump(r, sink))
	}
	attributes := &syscall.ProcAttr{
		Dir:   p.Dir,
		Env:   proc.Environ(env),
		Files: append([]uintptr{os.Stdin.Fd(), pipes[0]}, pipes...), // 1 and 2 share a pipe; events are 3
		// In a group of its own, a script's "kill 0" spares its siblings and us.
		Sys: &syscall.SysProcAttr{Setpgid: true, Credential: p.Account},
	}
	start := func() error {
		return proc.WithoutSyslog(func() (err error) {
			pid, err = syscall.ForkExec(path, p.Args, attributes)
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

func environment(p Process) map[string]string {
	env := map[string]string{}
	maps.Copy(env, p.Defaults)
	for _, entry := range os.Environ() {
		if name, value, ok := strings.Cut(entry, "="); ok {
			env[name] = value
		}
	}
	maps.Copy(env, p.Env)
	return env
}

// notOnPath is the error for a program that was not found. Its value is the PATH.
type notOnPath string

func (path notOnPath) Error() string { return fmt.Sprintf("not found on PATH (%.1000s)", string(path)) }

// lookUp finds a program as a shell in dir would. If the only match is not
// executable, it returns that, so that starting it says what is wrong.
func lookUp(name, dir string, env map[string]string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	path, set := env["PATH"]
	if !set {
		path = defaultPath
	}
	unfit := ""
	for _, folder := range filepath.SplitList(path) {
		file := filepath.Join(folder, name)
		if !filepath.IsAbs(file) {
			file = filepath.Join(dir, file)
		}
		if info, err := os.Stat(file); err != nil || info.IsDir() {
			continue
		}
		if unix.Access(file, unix.X_OK) == nil {
			return file, nil
		}
		unfit = file
	}
	if unfit == "" {
		return "", notOnPath(path)
	}
	return unfit, nil
}

func failedStart(p Process, err error) *wire.Exit {
	cause := &spec.Cause{Code: spec.CauseMissingPath, Evidence: fmt.Sprintf("cannot start %.300q: %v", p.Args[0], err)}
	exit := &wire.Exit{Code: exitCannotRun, At: time.Now(), Cause: cause}
	switch {
	case errors.As(err, new(notOnPath)):
		exit.Code = exitNotFound
		cause.Advice = "Install it on the node, give its absolute path, or set PATH in the spec's env."
	case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ENOTDIR):
		exit.Code = exitNotFound
		cause.Advice = "Give its absolute path on the node, or upload its folder with workdir. " +
			"If it is there, check the interpreter on its #! line, and that the line does not end in CRLF."
	case errors.Is(err, syscall.EACCES):
		cause.Advice = "Make it a file that the worker's user may execute (chmod +x), or name its interpreter before it."
	case errors.Is(err, syscall.ENOEXEC):
		cause.Advice = "Give a script a #! line or name its interpreter before it; build a binary for the node's architecture."
	case p.CPUs != nil && errors.Is(err, syscall.EINVAL):
		cause.Code = spec.CauseBadInput
		cause.Advice = "The worker may use none of the CPUs beside the rank's device. Widen its cpuset, or remove numa from bind."
	case errors.Is(err, syscall.E2BIG), errors.Is(err, syscall.EINVAL):
		cause.Code = spec.CauseBadInput
		cause.Advice = "Keep each argument and variable under 128 KiB, and free of NUL characters."
	default:
		cause.Code = spec.CauseExit
		cause.Advice = "Check the node's memory, and the worker's limits on processes and open files."
	}
	return exit
}
