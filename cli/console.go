package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"ringside/client"
	"ringside/wire/terminal"
)

var errEscaped = errors.New("closed the connection at ~.") //nolint:revive,staticcheck // the dot is a key

// signalled is the cause of a context that a signal has ended.
type signalled syscall.Signal

func (s signalled) Error() string { return "got " + unix.SignalName(syscall.Signal(s)) }

// untilSignalled returns a context that ends at a signal that would have ended the program, so that the terminal can be restored.
func untilSignalled(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, withHangup(syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)...)
	// A write to a closed standard output then fails, and does not end the program.
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	go func() {
		select {
		case received := <-signals:
			cancel(signalled(received.(syscall.Signal)))
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		signal.Stop(brokenPipes)
		cancel(nil)
	}
}

// usersShell is a command that starts the local user's kind of shell if the node has it, and otherwise bash or sh.
// It is not a login shell, whose profile would replace the run's PATH.
func usersShell() []string {
	const script = `for name in "$@"; do SHELL=$(command -v "$name") && export SHELL && exec "$name"; done`
	preferred := filepath.Base(cmp.Or(os.Getenv("SHELL"), "bash"))
	if preferred == "nologin" || preferred == "false" {
		preferred = "bash"
	}
	return []string{"sh", "-c", script, "sh", preferred, "bash", "sh"}
}

func stdinIsTerminal() bool { return term.IsTerminal(syscall.Stdin) }

func terminalType() string { return cmp.Or(os.Getenv("TERM"), "xterm") }

// terminalSize is that of the local terminal, or the traditional one if there is none.
func terminalSize() terminal.Size {
	for _, fd := range []int{syscall.Stdin, syscall.Stdout, syscall.Stderr} {
		if columns, rows, err := term.GetSize(fd); err == nil && columns > 0 && rows > 0 {
			return terminal.Size{Rows: uint16(rows), Columns: uint16(columns)}
		}
	}
	return terminal.Size{Rows: 24, Columns: 80}
}

// watchSize gives the local terminal's size after each change, until ctx ends.
func watchSize(ctx context.Context) <-chan terminal.Size {
	changes := make(chan os.Signal, 1)
	signal.Notify(changes, syscall.SIGWINCH, syscall.SIGCONT)
	sizes := make(chan terminal.Size)
	go func() {
		defer signal.Stop(changes)
		for {
			select {
			case <-changes:
			case <-ctx.Done():
				return
			}
			select {
			case sizes <- terminalSize():
			case <-ctx.Done():
				return
			}
		}
	}()
	return sizes
}

// consoleUse is what a session takes of the program's own input.
type consoleUse struct{ input, terminal bool }

type sessionFunc func(context.Context, client.Console) (terminal.Exit, error)

// interact holds a session on the program's own input and output. A local terminal is raw meanwhile, if the process gets one.
func (a *app) interact(ctx context.Context, use consoleUse, session sessionFunc) (terminal.Exit, error) {
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	console := client.Console{Stdout: a.stdout, Stderr: a.stderr, Reconnecting: a.showReconnecting}
	if use.input {
		console.Stdin = os.Stdin
	}
	if use.terminal {
		console.Resized = watchSize(ctx)
		console.Terminal = &terminal.Terminal{Type: terminalType(), Size: terminalSize()}
	}
	if use.terminal && stdinIsTerminal() {
		var raw rawMode
		defer raw.leave()
		console.Connected = func() { // Until then Ctrl-C is ours, as with ssh.
			if err := raw.enter(); err != nil {
				leave(fmt.Errorf("set the terminal's modes: %w", err))
			}
		}
		console.Stdin = &escapeReader{keys: os.Stdin, leave: func() { leave(errEscaped) }}
	}
	return untilCancelled(ctx, console, session)
}

// rawMode is that of the local terminal. A session may still ask for it after it was given up.
type rawMode struct {
	mu    sync.Mutex
	saved *term.State
	left  bool
}

func (r *rawMode) enter() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.left {
		return nil
	}
	r.saved, err = term.MakeRaw(syscall.Stdin)
	return err
}

func (r *rawMode) leave() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.left = true
	if r.saved != nil {
		_ = term.Restore(syscall.Stdin, r.saved) // It fails only if the terminal has gone.
	}
}

// untilCancelled does not wait for a session that is stuck in a write to our output. The program is about to exit.
func untilCancelled(ctx context.Context, console client.Console, session sessionFunc) (terminal.Exit, error) {
	var exit terminal.Exit
	done := make(chan error, 1)
	go func() {
		var err error
		exit, err = session(ctx, console)
		done <- err
	}()
	select {
	case err := <-done:
		return exit, err
	case <-ctx.Done():
		return terminal.Exit{}, context.Cause(ctx)
	}
}

// showReconnecting writes to a raw terminal.
func (a *app) showReconnecting(lost error) {
	if lost == nil {
		fmt.Fprint(a.stderr, "ringside: reconnected\r\n")
		return
	}
	fmt.Fprintf(a.stderr, "\r\nringside: %s; reconnecting. To stop, type Enter ~ .\r\n", printable(lost.Error()))
}

// sessionResult has the exit code that ssh would: the process's own, or 255 if that is not known.
func sessionResult(exit terminal.Exit, err error) error {
	if received, is := errors.AsType[signalled](err); is {
		return exitError{code: 128 + int(received)}
	}
	switch {
	case client.Status(err) == http.StatusUnprocessableEntity:
		return err
	case errors.Is(err, syscall.EPIPE) && !errors.Is(err, client.ErrSessionLost):
		return exitError{code: 128 + int(syscall.SIGPIPE)}
	case err != nil:
		return exitError{terminal.ExitUnknown, "ringside: " + printable(err.Error()) + hint(err)}
	case exit.Reason != "":
		return exitError{exit.Code, "ringside: " + printable(exit.Reason)}
	case exit.Code != 0:
		return exitError{code: exit.Code}
	}
	return nil
}
