// Package cli is the ringside command: its subcommands, flags and terminal output.
package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/internal/version"
	"ringside/rank"
	"ringside/worker/container"
	"ringside/worker/rsh"
	"ringside/worker/slurm"
	"ringside/worker/supervisor"
)

// The exit codes.
const (
	exitOK     = 0
	exitFailed = 1 // the run did not succeed, or the command could not do its work
	exitUsage  = 2 // wrong usage, or an invalid file
)

// exitError ends the program with a code. Its message is empty if the reason has already been printed.
type exitError struct {
	code    int
	message string
}

func (e exitError) Error() string { return e.message }

func usageErrorf(format string, args ...any) error {
	return exitError{exitUsage, "ringside: " + fmt.Sprintf(format, args...)}
}

// Main runs a command line, and returns its exit code.
func Main(args []string) int {
	container.Restore()
	// Workers start these hidden modes. Users never do.
	switch socket := os.Getenv(rsh.SocketVariable); {
	case socket != "" && filepath.Base(os.Args[0]) == "ssh":
		return rsh.Main(socket, args, slurm.NodeNamed)
	case filepath.Base(os.Args[0]) == "sbatch":
		args = append([]string{"sbatch"}, args...)
	case socket != "" && slices.Contains(slurm.Programs, filepath.Base(os.Args[0])):
		return slurm.Main(filepath.Base(os.Args[0]), socket, args)
	case len(args) == 2 && args[0] == "rank":
		return rank.Main(args[1], rank.CPU)
	case len(args) > 0 && args[0] == container.EnterMode:
		return container.Enter(args[1:])
	case len(args) > 0 && args[0] == "supervise":
		return supervisor.Main()
	}
	return (&app{stdout: os.Stdout, stderr: os.Stderr}).run(args)
}

// app is what the commands share.
type app struct {
	stdout, stderr io.Writer
	server         string // --server
	ca             string // --ca
	json           bool   // --json
	parsed         bool   // whether the command line was understood
}

func (a *app) run(args []string) int {
	root := a.rootCommand()
	root.SetArgs(args)
	command, err := root.ExecuteC()
	if err == nil {
		return exitOK
	}
	exit, known := errors.AsType[exitError](err)
	switch {
	case known:
	case !a.parsed:
		exit = exitError{exitUsage, fmt.Sprintf("ringside: %v\nRun '%s --help' for usage.", err, command.CommandPath())}
	case client.Status(err) == http.StatusUnprocessableEntity:
		exit = exitError{exitUsage, "ringside: " + err.Error()}
	default:
		exit = exitError{exitFailed, "ringside: " + err.Error() + hint(err)}
	}
	if exit.message != "" {
		fmt.Fprintln(a.stderr, exit.message)
	}
	return exit.code
}

// hint is advice to append to an error, on a line of its own. It is empty if there is none.
func hint(err error) string {
	switch {
	case client.Status(err) == http.StatusUnauthorized:
		return "\nSet RINGSIDE_TOKEN. A server's own tokens are in its data folder, as admin-token and worker-token."
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "\nSet RINGSIDE_CA to the certificate of the server's CA, and use a name that its certificate has."
	case errors.Is(err, client.ErrUnreachable):
		return "\nStart one with `ringside up`, or set RINGSIDE_SERVER to the right address."
	}
	return ""
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "ringside",
		Short: "Run distributed GPU jobs, and prove the cluster under them",
		Long: "Ringside runs distributed GPU jobs, and proves the cluster under them.\n\n" +
			"Start with `ringside up --demo`. Clients and workers find their server through\n" +
			"RINGSIDE_SERVER and RINGSIDE_TOKEN; beside a default `up` they need neither.",
		Version:          version.String(),
		SilenceUsage:     true,
		SilenceErrors:    true,
		PersistentPreRun: func(*cobra.Command, []string) { a.parsed = true },
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	cobra.EnableCommandSorting = false
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Start a cluster:", []*cobra.Command{a.upCommand(), a.serverCommand(), a.workerCommand()}},
		{"Start runs:", []*cobra.Command{a.submitCommand(), a.runCommand(), a.shellCommand(), a.sbatchCommand(), a.benchCommand(), a.diagnoseCommand(), a.scheduleCommand()}},
		{"Read files:", []*cobra.Command{a.inspectCommand(), a.importCommand()}},
		{"Look after runs:", []*cobra.Command{a.lsCommand(), a.usageCommand(), a.showCommand(), a.logsCommand(), a.stacksCommand(), a.profileCommand(),
			a.execCommand(), a.forwardCommand(), a.downloadCommand(), a.updateCommand(), a.waitCommand(), a.cancelCommand(),
			a.removing("rm RUN...", "Delete runs that have ended, with all that they stored", "a run's id", (*client.Client).DeleteRun)}},
		{"Look after nodes:", []*cobra.Command{a.nodesCommand(), a.drainCommand(), a.resumeCommand(), a.doctorCommand(),
			a.removing("forget NODE...", "Remove nodes that are lost and will not return", "a node's name", (*client.Client).DeleteNode)}},
		{"Settings:", []*cobra.Command{a.loginCommand(), a.secretCommand(), a.webhookCommand()}},
		{"Administer:", []*cobra.Command{a.tokenCommand(), a.quotaCommand(), a.limitCommand(), a.auditCommand(), a.backupCommand(), a.restoreCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) { fmt.Fprintln(a.stdout, "ringside", version.String()) },
	})
	return root
}
