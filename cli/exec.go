package cli

import (
	"context"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
	"ringside/wire/terminal"
)

// isScript reports whether a command line's words are one string for the shell.
func isScript(args []string) bool { return len(args) == 1 && strings.ContainsAny(args[0], " \t\n") }

func (a *app) execCommand() *cobra.Command {
	var exec spec.Exec
	var use consoleUse
	command := a.clientCommand(&cobra.Command{
		Use:   "exec RUN [--rank N | --node NAME] [-i] [-t] -- COMMAND...",
		Short: "Run a command beside a running rank, in its environment",
		Long: "Run a command beside a running rank, in its environment, and exit with its code.\n\n" +
			"Without -i or -t it has no input and no terminal. Ctrl-C ends it, and leaves the run alone.\n" +
			"With either it behaves as under ssh, and nothing of it is stored. With -t the command defaults to your shell.",
		Example: "  ringside exec 12 --rank 3 -- nvidia-smi\n  ringside exec 12 -it -- bash\n  tar c . | ringside exec 12 -i -- tar x",
		Args: func(cmd *cobra.Command, args []string) error {
			if use.terminal {
				return atLeast("a run's id")(cmd, args)
			}
			return atLeast("a run's id", "a command, as in: ringside exec 12 -- nvidia-smi")(cmd, args)
		},
	}, func(cmd *cobra.Command, c *client.Client, args []string) error {
		exec.Command = args[1:]
		if isScript(exec.Command) {
			exec.Command = []string{"sh", "-c", args[1]}
		}
		if use.input || use.terminal {
			return a.execInteractive(cmd.Context(), c, args[0], exec, use)
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), withHangup(os.Interrupt, syscall.SIGTERM)...)
		defer stop()
		code, err := c.Exec(ctx, args[0], exec, a.stdout)
		switch {
		case ctx.Err() != nil:
			return exitError{code: 128 + int(syscall.SIGINT)}
		case err != nil:
			return err
		case code != 0:
			return exitError{code: code}
		}
		return nil
	})
	command.Flags().IntVar(&exec.Rank, "rank", 0, "beside rank `N`")
	command.Flags().StringVar(&exec.Node, "node", "", "on the run's node `NAME`, as in a batch job or under launch: leader")
	command.Flags().BoolVarP(&use.input, "interactive", "i", false, "pass on standard input, and keep standard error apart")
	command.Flags().BoolVarP(&use.terminal, "tty", "t", false, "give it a terminal, which takes the keys of yours")
	return command
}

func (a *app) execInteractive(ctx context.Context, c *client.Client, run string, exec spec.Exec, use consoleUse) error {
	if len(exec.Command) == 0 {
		exec.Command = usersShell()
	}
	ctx, stop := untilSignalled(ctx)
	defer stop()
	return sessionResult(a.interact(ctx, use, func(ctx context.Context, console client.Console) (terminal.Exit, error) {
		return c.ExecInteractive(ctx, run, exec, console)
	}))
}
