package cli

import (
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

// isScript reports whether a command line's words are one string for the shell.
func isScript(args []string) bool { return len(args) == 1 && strings.ContainsAny(args[0], " \t\n") }

func (a *app) execCommand() *cobra.Command {
	var exec spec.Exec
	command := a.clientCommand(&cobra.Command{
		Use:   "exec RUN [--rank N] -- COMMAND...",
		Short: "Run a command beside a running rank, in its environment",
		Long: "Run a command beside a running rank, in its environment, and exit with its code.\n\n" +
			"It has no standard input and no terminal. Ctrl-C ends it, and leaves the run alone.",
		Example: "  ringside exec 12 --rank 3 -- nvidia-smi",
		Args:    atLeast("a run's id", "a command, as in: ringside exec 12 -- nvidia-smi"),
	}, func(cmd *cobra.Command, c *client.Client, args []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		exec.Command = args[1:]
		if isScript(exec.Command) {
			exec.Command = []string{"sh", "-c", args[1]}
		}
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
	return command
}
