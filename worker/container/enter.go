package container

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"

	"ringside/worker/proc"
)

// EnterMode is the hidden command that runs [Enter].
const EnterMode = "enter-image"

// Shell stands, among a command's arguments, for the image's bash or, if it has none, its sh.
const Shell = "/.ringside/shell"

// Enter is the first program in an image. It sets the command's variables and becomes the command, so it returns only if it cannot.
func Enter(args []string) int {
	image := proc.ParseEnviron(os.Environ())
	variables, err := takeVariables(image)
	if err != nil || len(args) == 0 {
		fmt.Fprintln(os.Stderr, "ringside: only a worker can enter an image")
		return proc.ExitCannotRun
	}
	env := variables.around(image)
	for i, arg := range args {
		if arg == Shell {
			args[i] = findShell()
		}
	}
	_ = os.Setenv("PATH", env["PATH"]) // for the lookup; it came from an environment, so it is valid
	path, err := exec.LookPath(args[0])
	if err == nil || errors.Is(err, exec.ErrDot) {
		err = syscall.Exec(path, args, proc.Environ(env))
	}
	switch {
	case errors.Is(err, exec.ErrNotFound):
		fmt.Fprintf(os.Stderr, "ringside: %.300s: executable file not found on the image's PATH (%.1000s)\n", args[0], env["PATH"])
		return proc.ExitNotFound
	case errors.Is(err, fs.ErrNotExist):
		fmt.Fprintf(os.Stderr, "ringside: execve(): %.300s: No such file or directory in the image; check mounts, and the interpreter on its #! line\n", args[0])
		return proc.ExitNotFound
	}
	fmt.Fprintf(os.Stderr, "ringside: cannot start %.300q in the image: %v\n", args[0], err)
	return proc.ExitCannotRun
}

// findShell looks on the image's own PATH, so that a spec may set any other.
func findShell() string {
	for _, name := range []string{"bash", "/bin/bash"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return "/bin/sh"
}
