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
		program := spec.Override{Key: "command", Args: args, Origin: "ringside"}
		if isScript(args) {
			program = spec.Override{Key: "command", Value: args[0], Verbatim: true, Origin: "ringside"}
		}
		doc, err := parseFlags(spec.KindCommand, append([]spec.Override{program}, s.overrides...)...)
		if err != nil {
			return err
		}
		if err := c.UploadInputs(cmd.Context(), doc, "."); err != nil {
			return invalidIn("", err)
		}
		return a.start(cmd.Context(), c, &s, doc.Spec)
	})
	command.Flags().StringVar(&s.rankTable, "rank-table", "", "run on the devices of this HCCL rank table `FILE`, with the mindspore profile")
	s.addKey(command.Flags(), "launch", "", "launch", "`HOW` to start it: per_rank, per_node (torchrun) or leader (mpirun)", nil)
	s.addKey(command.Flags(), "workdir", "", "workdir", "upload `DIR`, without what git ignores, and start there; an absolute one is used in place", nil)
	s.addKey(command.Flags(), "hang-timeout", "", "hang_timeout", "fail once ranks have waited for `DURATION` for one that does not come, and not only warn", nil)
	s.addKey(command.Flags(), "probe", "", "probe", "whether to observe Python processes from inside: `BOOL`, as in --probe=false", nil)
	command.Flags().Lookup("probe").NoOptDefVal = "true"
	command.Flags().SetInterspersed(false)
	return command
}
