package supervisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/proc"
)

// defaultPath is searched when a process has no PATH.
const defaultPath = "/usr/local/bin:/usr/bin:/bin"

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
	if cause, explained := errors.AsType[*spec.Cause](err); explained {
		return &wire.Exit{Code: 1, At: time.Now(), Cause: cause}
	}
	cause := &spec.Cause{Code: spec.CauseMissingPath, Evidence: fmt.Sprintf("cannot start %.300q: %v", p.Args[0], err)}
	exit := &wire.Exit{Code: proc.ExitCannotRun, At: time.Now(), Cause: cause}
	switch {
	case errors.As(err, new(notOnPath)):
		exit.Code = proc.ExitNotFound
		cause.Advice = "Install it on the node, give its absolute path, or set PATH in the spec's env."
		if p.Task != nil {
			cause.Advice = "Install it on the node, give its absolute path, or set PATH before srun."
		}
	case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ENOTDIR):
		exit.Code = proc.ExitNotFound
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
	if p.Task != nil { // Slurm gives the error's number.
		number := syscall.ENOENT
		errors.As(err, &number)
		exit.Code = int(number)
	}
	return exit
}
