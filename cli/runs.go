package cli

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) lsCommand() *cobra.Command {
	var query client.RunQuery
	var states []string
	command := a.clientCommand(a.withJSON(&cobra.Command{Use: "ls", Short: "List runs, newest first", Args: takes()}),
		func(cmd *cobra.Command, c *client.Client, _ []string) error {
			for _, state := range states {
				query.States = append(query.States, spec.State(state))
			}
			query.Queue = slices.Equal(query.States, []spec.State{spec.Queued})
			list, err := c.Runs(cmd.Context(), query)
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(list)
			case len(list.Runs) == 0 && anyChanged(cmd, "state", "user", "tag", "group"):
				fmt.Fprintln(a.stderr, "No runs match.")
				return nil
			case query.Queue:
				a.printQueue(list)
				return nil
			}
			a.printRuns(list)
			return nil
		})
	command.Flags().IntVar(&query.Limit, "limit", 50, "show at most `N` runs")
	command.Flags().StringSliceVar(&states, "state", nil, "only runs in these `STATES`, such as queued,running; queued alone lists the queue in the order in which it would start")
	command.Flags().StringVar(&query.User, "user", "", "only the runs of `USER`")
	command.Flags().StringArrayVar(&query.Tags, "tag", nil, "only runs that have `TAG`; may be repeated")
	command.Flags().StringVar(&query.Group, "group", "", "only the runs of the group `ID`")
	return command
}

func (a *app) printRuns(list spec.RunList) {
	if len(list.Runs) == 0 {
		fmt.Fprintln(a.stderr, "No runs. Try: ringside bench all_reduce -b 8 -e 64M -f 2 --nodes 2")
		return
	}
	t := newTable(a.stdout)
	t.row("ID", "NAME", "KIND", "STATE", "RANKS", "DEVICE", "USER", "AGE", "TIME", "REASON")
	for _, run := range list.Runs {
		t.row(run.ID, run.Name, run.Kind, run.State, fmt.Sprintf("%dx%d", run.Spec.Nodes, run.Spec.RanksPerNode),
			cmp.Or(run.Device, "-"), run.User, span(time.Since(run.CreatedAt)), duration(run), run.Reason)
	}
	t.flush()
	if list.Next != "" {
		fmt.Fprintln(a.stderr, "There are older runs; raise --limit to see them.")
	}
}
