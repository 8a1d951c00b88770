package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ringside/client"
	"ringside/spec"
	"ringside/wire/terminal"
)

// partingTime bounds a call that is made on the way out, when the server may be the trouble.
const partingTime = 5 * time.Second

func (a *app) shellCommand() *cobra.Command {
	var s submission
	var attach string
	command := a.submitting(&cobra.Command{
		Use:   "shell [flags] [-- COMMAND...]",
		Short: "Take slots, and open a terminal there",
		Long: "Take slots as a run does, open your shell or a command in a terminal on the first node, and exit with its code.\n\n" +
			"The slots are freed when it exits, or after " + spec.DefaultClientTimeout.String() + " without this client. Until then, --attach gets back in.\n" +
			"Ctrl-C while it is queued cancels it. Enter ~ . leaves a connection that hangs.",
		Example: "  ringside shell --ranks-per-node 8 --timeout 2h\n  ringside shell --workdir . -- python -m pdb train.py",
	}, &s, func(cmd *cobra.Command, c *client.Client, args []string) error {
		if err := checkShellFlags(cmd.Flags(), &s, args); err != nil {
			return err
		}
		if cmd.Flags().Changed("attach") {
			return a.reattachShell(cmd.Context(), c, attach)
		}
		doc, err := parseFlags(spec.KindCommand, append(shellDefaults(args), s.overrides...)...)
		if err != nil {
			return err
		}
		if err := c.UploadInputs(cmd.Context(), doc, "."); err != nil {
			return invalidIn("", err)
		}
		if s.detach {
			return a.start(cmd.Context(), c, &s, doc)
		}
		return a.openShell(cmd.Context(), c, doc)
	})
	s.addCommandKeys(command)
	s.addKey(command.Flags(), "client-timeout", "", "shell.client_timeout", "free the slots after `DURATION` without a client (default "+spec.DefaultClientTimeout.String()+")", nil)
	command.Flags().StringVar(&attach, "attach", "", "get back into the shell of this `RUN`")
	for _, name := range []string{"junit", "hang-timeout", "restart-on", "on-straggler", "requeue"} {
		command.Flags().Lookup(name).Hidden = true // They do not apply, and are taken only to say why.
	}
	return command
}

func checkShellFlags(flags *pflag.FlagSet, s *submission, args []string) error {
	switch {
	case s.junit != "":
		return usageErrorf("a shell has no results, so it does not take --junit")
	case flags.Changed("json") && !s.detach:
		return usageErrorf("a shell's output is its own, so --json needs --detach")
	case flags.Changed("attach") && (len(args) > 0 || len(s.overrides) > 0 || s.detach):
		return usageErrorf("--attach gets back into a shell that exists, so it takes no command and no flags of a run")
	}
	return nil
}

// shellDefaults are the keys that make a run a shell.
func shellDefaults(args []string) []spec.Override {
	set := func(key, value string) spec.Override {
		return spec.Override{Key: key, Value: value, Verbatim: true, Origin: "ringside"}
	}
	keys := []spec.Override{set("shell.client_timeout", spec.DefaultClientTimeout.String())}
	if stdinIsTerminal() {
		keys = append(keys, set("env.TERM", terminalType()))
	}
	if len(args) == 0 {
		return append(keys, set("name", "shell"), spec.Override{Key: "command", Args: usersShell(), Origin: "ringside"})
	}
	return append(keys, commandKey(args))
}

func (a *app) openShell(ctx context.Context, c *client.Client, doc *spec.Document) error {
	interruptible, stop := untilSignalled(ctx)
	defer stop()
	run, err := c.SubmitDocument(ctx, doc) // A signal does not cut this short, or the run could not be cancelled.
	if err != nil {
		return invalidIn("", err)
	}
	fmt.Fprintf(a.stderr, "run %s (%s): it ends when you exit, or after %v without this client\n", run.ID, run.Name, run.Spec.Shell.ClientTimeout)
	return a.useShell(interruptible, c, run, shellSubmitted)
}

func (a *app) reattachShell(ctx context.Context, c *client.Client, id string) error {
	run, err := c.Run(ctx, id)
	switch {
	case err != nil:
		return err
	case run.Spec.Shell == nil:
		return usageErrorf("run %s is not a shell; for a terminal beside its ranks: ringside exec -it %[1]s", run.ID)
	case run.State != spec.Queued && run.State != spec.Starting && run.State != spec.Running:
		writeVerdict(a.stderr, run)
		return exitError{code: terminal.ExitUnknown}
	}
	// Another user's shell is refused now, and not after its wait in the queue, in which Ctrl-C would cancel it.
	if err := c.CheckChannel(ctx, id, client.Destination{}, spec.ChannelShell); client.Status(err) == http.StatusForbidden {
		return sessionResult(terminal.Exit{}, err)
	}
	ctx, stop := untilSignalled(ctx)
	defer stop()
	run.Reason = "" // so that why it waits is news
	return a.useShell(ctx, c, run, shellAttached)
}

// shellOrigin says how a client came by its shell.
type shellOrigin int

const (
	shellSubmitted shellOrigin = iota
	shellAttached
)

// useShell is the run's client, from the queue to its end.
func (a *app) useShell(ctx context.Context, c *client.Client, run spec.Run, origin shellOrigin) error {
	holding, release := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	tasks.Go(func() { _ = c.HoldShell(holding, run) }) // The session meets the same refusal, and says so.
	defer tasks.Wait()
	defer release()

	started, err := a.awaitShell(ctx, c, run)
	if err != nil {
		a.cancelShell(ctx, c, run)
		return sessionResult(terminal.Exit{}, err)
	}
	if started.State.Ended() {
		writeVerdict(a.stderr, started)
		return exitError{code: terminal.ExitUnknown}
	}
	use := consoleUse{input: true, terminal: stdinIsTerminal()}
	exit, err := a.interact(ctx, use, func(ctx context.Context, console client.Console) (terminal.Exit, error) {
		return c.AttachShell(ctx, started, console)
	})
	if err != nil {
		return a.leaveShell(ctx, c, run, use, origin, err)
	}
	if exit.Code == terminal.ExitUnknown && exit.Reason != "" && !exit.Stopped { // The shell goes on, as with another client.
		return sessionResult(exit, nil)
	}
	a.showShellEnd(ctx, c, run)
	return sessionResult(terminal.Exit{Code: exit.Code}, nil)
}

// awaitShell says why the run waits, and returns it once it runs or has ended.
func (a *app) awaitShell(ctx context.Context, c *client.Client, run spec.Run) (spec.Run, error) {
	if run.State == spec.Running {
		return run, nil
	}
	running := errors.New("it runs")
	progress := &progress{out: a.stderr, shown: run.Reason}
	defer progress.close()
	run, err := c.Follow(ctx, run.ID, run.Cursor, client.Follower{Patient: true, Run: func(now spec.Run) error {
		if now.State == spec.Running {
			return running
		}
		return progress.show(now)
	}})
	switch {
	case ctx.Err() != nil:
		return run, context.Cause(ctx)
	case errors.Is(err, running):
		return run, nil
	}
	return run, err
}

// showShellEnd waits while the run's files are kept and its slots are freed. A signal ends only the wait.
func (a *app) showShellEnd(ctx context.Context, c *client.Client, run spec.Run) (ended spec.Run) {
	slow := time.AfterFunc(slowStop, func() { fmt.Fprintf(a.stderr, "run %s is ending; Ctrl-C to stop waiting\n", run.ID) })
	ended, err := c.Wait(ctx, run.ID)
	slow.Stop()
	if err == nil {
		writeVerdict(a.stderr, ended)
	}
	return ended
}

// leaveShell is for a session that ended without the shell's exit. A shell with a terminal is kept for its user's return, unless we were told to stop.
func (a *app) leaveShell(ctx context.Context, c *client.Client, run spec.Run, use consoleUse, origin shellOrigin, why error) error {
	if use.terminal {
		fmt.Fprintln(a.stderr)
	}
	if errors.Is(why, client.ErrSessionLost) && isEnding(ctx, c, run) {
		return shellExit(a.showShellEnd(ctx, c, run))
	}
	hasPipes := origin == shellSubmitted && !use.terminal // and so can have no other client
	if hasPipes || errors.Is(why, signalled(syscall.SIGTERM)) {
		a.cancelShell(ctx, c, run)
	} else {
		fmt.Fprintf(a.stderr, "run %s keeps its slots for up to %v without a client. To get back in: ringside shell --attach %[1]s\n",
			run.ID, run.Spec.Shell.ClientTimeout)
	}
	return sessionResult(terminal.Exit{}, why)
}

func isEnding(ctx context.Context, c *client.Client, run spec.Run) bool {
	ctx, cancel := context.WithTimeout(ctx, partingTime)
	defer cancel()
	now, err := c.Run(ctx, run.ID)
	return err == nil && now.State != spec.Running
}

// shellExit is the result of a shell that ended while its client was away.
func shellExit(run spec.Run) error {
	if run.State != spec.Succeeded || len(run.Ranks) == 0 || run.Ranks[0].ExitCode == nil {
		return exitError{code: terminal.ExitUnknown}
	}
	return sessionResult(terminal.Exit{Code: *run.Ranks[0].ExitCode}, nil)
}

func (a *app) cancelShell(ctx context.Context, c *client.Client, run spec.Run) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingTime)
	defer cancel()
	if _, err := c.Cancel(ctx, run.ID); err != nil {
		fmt.Fprintf(a.stderr, "could not cancel run %s, which ends after %v without a client: %v\n", run.ID, run.Spec.Shell.ClientTimeout, err)
		return
	}
	fmt.Fprintf(a.stderr, "cancelled run %s\n", run.ID)
}
