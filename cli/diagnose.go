package cli

import (
	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) diagnoseCommand() *cobra.Command {
	var s submission
	var thorough, drain bool
	command := &cobra.Command{
		Use:   "diagnose",
		Short: "Find the GPU, port, node or link that is slow, dead or wrong",
		Long: "Test each device's arithmetic, each GPU's memory and copies, and then pairs of nodes\nand each of their rails, and name what is slow, dead or wrong.\n\n" +
			"It takes every ready node and all its GPUs, and waits its turn like any run.\n" +
			"Any suspect fails the run.",
		Example: "  ringside diagnose --drain\n  ringside diagnose --thorough --hostfile rack-a\n  ringside diagnose --set diagnose.soak=10m",
		Args:    takes(),
	}
	command.Flags().BoolVar(&thorough, "thorough", false, "measure every pair, to find any bad link")
	command.Flags().BoolVar(&drain, "drain", false, "drain the suspect nodes; for admins")
	return a.submitting(command, &s, func(cmd *cobra.Command, c *client.Client, _ []string) error {
		overrides, err := a.withEveryNode(cmd.Context(), c, s.overrides)
		if err != nil {
			return err
		}
		for key, given := range map[string]bool{"diagnose.thorough": thorough, "diagnose.drain": drain} {
			if given {
				overrides = append(overrides, spec.Override{Key: key, Value: "true", Origin: "ringside"})
			}
		}
		doc, err := parseFlags(spec.KindDiagnose, overrides...)
		if err != nil {
			return err
		}
		return a.start(cmd.Context(), c, &s, doc)
	})
}
