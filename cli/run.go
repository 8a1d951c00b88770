package cli

import (
	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) runCommand() *cobra.Command {
	var s submission
	command := a.submitting(&cobra.Command{
		Use:   "run [flags] -- COMMAND...",
		Short: "Run a command, one process for each rank",
		Long: "Run a command, one process for each rank, with the variables that torchrun sets.\n\n" +
			"A single argument with a space in it is run by the shell. Ctrl-C cancels the run.",
		Example: "  ringside run --nodes 2 --ranks-per-node 8 -- python /shared/train.py\n  ringside run --nodes 2 -- 'echo rank $RANK is on $RINGSIDE_NODE'",
		Args:    atLeast("a command, as in: ringside run -- hostname"),
	}, &s, func(cmd *cobra.Command, c *client.Client, args []string) error {
		doc, err := parseFlags(spec.KindCommand, append([]spec.Override{commandKey(args)}, s.overrides...)...)
		if err != nil {
			return err
		}
		if err := c.UploadInputs(cmd.Context(), doc, "."); err != nil {
			return invalidIn("", err)
		}
		return a.start(cmd.Context(), c, &s, doc)
	})
	s.addCommandKeys(command)
	return command
}

// commandKey sets the spec's command from a command line's words.
func commandKey(args []string) spec.Override {
	if isScript(args) {
		return spec.Override{Key: "command", Value: args[0], Verbatim: true, Origin: "ringside"}
	}
	return spec.Override{Key: "command", Args: args, Origin: "ringside"}
}

// addCommandKeys adds the flags that run and shell share.
func (s *submission) addCommandKeys(command *cobra.Command) {
	command.Flags().StringVar(&s.rankTable, "rank-table", "", "run on the devices of this HCCL rank table `FILE`, with the mindspore profile")
	s.addKey(command.Flags(), "launch", "", "launch", "`HOW` to start it: per_rank, per_node (torchrun) or leader (mpirun)", nil)
	s.addKey(command.Flags(), "workdir", "", "workdir", "upload `DIR`, without what git ignores, and start there; an absolute one is used in place", nil)
	s.addImage(command.Flags())
	s.addKey(command.Flags(), "hang-timeout", "", "hang_timeout", "fail once ranks have waited for `DURATION` for one that does not come, and not only warn", nil)
	s.addKey(command.Flags(), "restart-on", "", "restart_on", "`WHAT` to spend restarts on: any failure, or only faults, and not the program's own repeating error", nil)
	s.addKey(command.Flags(), "on-straggler", "", "on_straggler", "`WHAT` to do about a straggler: warn, or replace its node", nil)
	s.addKey(command.Flags(), "timeout", "", "timeout", "end an attempt once it has lasted `DURATION`", nil)
	s.addKey(command.Flags(), "requeue", "", "requeue", "whether to queue again at the timeout, without spending a restart: `BOOL`, as in --requeue", nil)
	command.Flags().Lookup("requeue").NoOptDefVal = "true"
	s.addSignal(command.Flags())
	s.addList(command.Flags(), "exclude", "exclude", "never use these `NODES`, as in node-3,node-[7-9]; may be repeated")
	s.addKey(command.Flags(), "probe", "", "probe", "whether to observe Python processes from inside: `BOOL`, as in --probe=false", nil)
	command.Flags().Lookup("probe").NoOptDefVal = "true"
	command.Flags().SetInterspersed(false)
}
