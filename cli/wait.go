package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) waitCommand() *cobra.Command {
	var groupID, reportPath string
	command := a.clientCommand(a.withJSON(&cobra.Command{
		Use:   "wait RUN... | --group ID",
		Short: "Wait for runs, or a group, to end",
		Long: "Wait for runs, or a group, to end. The exit code is 0 only if every run succeeded.\n\n" +
			arrayIDHelp + "\n" +
			"Ctrl-C leaves the runs alone. With --json, several runs or a group's are printed as a list.",
		Example: "  ringside wait --group $(ringside submit examples/sweep.yaml --detach)",
		Args:    runsOrGroup(&groupID),
	}), func(cmd *cobra.Command, c *client.Client, args []string) error {
		if err := checkReport(reportPath); err != nil {
			return err
		}
		if groupID != "" {
			group, err := c.Group(cmd.Context(), groupID)
			if err != nil {
				return reportError(reportPath, err)
			}
			return a.awaitGroup(cmd.Context(), c, group, a.followEnds, reportPath)
		}
		runs, err := a.waitForRuns(cmd.Context(), c, args)
		if err != nil {
			return reportError(reportPath, err)
		}
		return a.reportRuns(runs, reportPath)
	})
	command.Flags().StringVar(&groupID, "group", "", "wait for the group with this `ID`")
	command.Flags().StringVar(&reportPath, "junit", "", "write a JUnit report to `FILE`")
	return command
}

// waitForRuns prints each run's verdict in turn. It reads them all first, so that a wrong id is refused at once.
func (a *app) waitForRuns(ctx context.Context, c *client.Client, ids []string) ([]spec.Run, error) {
	runs, err := namedRuns(ctx, c, ids)
	if err != nil {
		return nil, err
	}
	for i, run := range runs {
		if !run.State.Ended() {
			ended, err := c.Follow(ctx, run.ID, run.Cursor, client.Follower{Patient: true})
			if err != nil {
				return nil, detached(ctx, err, "run "+run.ID, "wait "+run.ID)
			}
			runs[i] = ended
		}
		writeVerdict(a.stderr, runs[i])
	}
	return runs, nil
}

// namedRuns reads runs by their ids. An array's id names all its tasks.
func namedRuns(ctx context.Context, c *client.Client, ids []string) (runs []spec.Run, err error) {
	for _, id := range ids {
		run, err := c.Run(ctx, id)
		if err != nil {
			return nil, err
		}
		runs = append(runs, run)
		if !meansArray(id, run) {
			continue
		}
		group, err := c.Group(ctx, run.Group)
		if err != nil {
			return nil, err
		}
		runs = append(runs, slices.DeleteFunc(group.Runs, func(task spec.Run) bool { return task.ID == run.ID || slices.Contains(ids, task.ID) })...)
	}
	return runs, nil
}
