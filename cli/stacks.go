package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) stacksCommand() *cobra.Command {
	return a.clientCommand(a.withJSON(&cobra.Command{
		Use:   "stacks RUN",
		Short: "Show every rank's Python stack now, with equal ones folded together",
		Long: "Show every rank's Python stack now, with equal ones folded together.\n\n" +
			"The smallest group comes first, and each stack begins with its innermost call. For a run that has ended, they are its last.",
		Args: takes("a run's id"),
	}), func(cmd *cobra.Command, c *client.Client, args []string) error {
		stacks, err := c.Stacks(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if a.json {
			return a.printJSON(stacks)
		}
		writeStacks(a.stdout, stacks)
		return nil
	})
}

func writeStacks(w io.Writer, stacks spec.Stacks) {
	for i, group := range stacks.Stacks {
		if i > 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintf(w, "%s:\n", describeRanks(group.WorldRanks))
		for _, frame := range group.Frames {
			fmt.Fprintf(w, "  %s:%d in %s\n", printable(frame.File), frame.Line, printable(frame.Function))
		}
	}
	if len(stacks.Missing) > 0 {
		fmt.Fprintf(w, "\nNo stack from %s.\n", describeRanks(stacks.Missing))
	}
}

// describeRanks words ranks that are in order, as in "rank 5" or "ranks 0-4, 7 (6 in all)".
func describeRanks(ranks []int) string {
	words := spec.NameRanks(ranks, len(ranks))
	if len(ranks) > 3 {
		words += fmt.Sprintf(" (%d in all)", len(ranks))
	}
	return words
}
