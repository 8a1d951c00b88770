package supervisor

import (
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
)

// The exit codes that a shell gives for a program that it cannot start.
const (
	exitCannotRun = 126
	exitNotFound  = 127
)

// defaultPath is searched when a process has no PATH.
const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// child is a process of the share's list.
type child struct {
	kind   Kind
	status Status
	log    *logSink
	pumps  []*pump
}

// start records the process as running, or as having failed to start.
func (s *supervisor) start(p Process) {
	c := &child{kind: p.Kind, status: Status{ID: p.ID, Slots: p.Slots}, log: newLogSink(s.dir, p.ID, s.journal)}
	pid, err := s.spawn(p, c)
	s.pumps = append(s.pumps, c.pumps...)
	if err == nil {
		found, _ := proc.Find(pid) // it is there until we reap it
		c.status.Identity = proc.ID{PID: pid, Start: found.Start}
		s.running[pid] = c
	} else {
		c.status.Exit = failedStart(p, err)
		c.log.write([]byte("ringside: " + c.status.Exit.Cause.Evidence + "\n"))
		c.log.close()
	}
	s.journal.add(Record{Process: new(c.status)})
}

func (s *supervisor) spawn(p Process, c *child) (pid int, err error) {
	env := environment(p)
	path := s.self.Path()
	if p.Kind != KindCPURank {
		if path, err = lookUp(p.Args[0], p.Dir, env); err != nil {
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
		pipes, c.pumps = append(pipes, w.Fd()), append(c.pumps, startPump(r, sink))
	}
	entries := make([]string, 0, len(env))
	for _, name := range slices.Sorted(maps.Keys(env)) {
		entries = append(entries, name+"="+env[name])
	}
	return syscall.ForkExec(path, p.Args, &syscall.ProcAttr{
		Dir:   p.Dir,
		Env:   entries,
		Files: append([]uintptr{os.Stdin.Fd(), pipes[0]}, pipes...), // 1 and 2 share a pipe; events are 3
		// In a group of its own, a script's "kill 0" spares its siblings and us.
		Sys: &syscall.SysProcAttr{Setpgid: true},
	})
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

// notOnPath is the PATH on which a program was sought in vain.
type notOnPath string

func (path notOnPath) Error() string { return "not found on PATH (" + string(path) + ")" }

// lookUp finds a program as a shell in dir would. Failing an executable, it
// gives a file that is not one, so that starting it says what is wrong.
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
	cause := &spec.Cause{Code: spec.CauseMissingPath, Evidence: fmt.Sprintf("cannot start %q: %v", p.Args[0], err)}
	exit := &wire.Exit{Code: exitCannotRun, At: time.Now(), Cause: cause}
	switch {
	case errors.As(err, new(notOnPath)):
		exit.Code = exitNotFound
		cause.Advice = "Install it on the node, give its absolute path, or set PATH in the spec's env."
	case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ENOTDIR):
		exit.Code = exitNotFound
		cause.Advice = "Give its absolute path on the node, since a command starts in an empty folder. " +
			"If it is there, check the interpreter on its #! line, and that the line does not end in CRLF."
	case errors.Is(err, syscall.EACCES):
		cause.Advice = "Make it a file that the worker's user may execute (chmod +x), or name its interpreter before it."
	case errors.Is(err, syscall.ENOEXEC):
		cause.Advice = "Give a script a #! line or name its interpreter before it; build a binary for the node's architecture."
	case errors.Is(err, syscall.E2BIG), errors.Is(err, syscall.EINVAL):
		cause.Code = spec.CauseBadInput
		cause.Advice = "Keep each argument and variable under 128 KiB, and free of NUL characters."
	default:
		cause.Code = spec.CauseExit
		cause.Advice = "Check the node's memory, and the worker's limits on processes and open files."
	}
	return exit
}
