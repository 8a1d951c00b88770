package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) cancelCommand() *cobra.Command {
	var force bool
	var group string
	command := a.clientCommand(a.withJSON(&cobra.Command{
		Use:   "cancel RUN... | --group ID",
		Short: "Cancel runs, or a group",
		Long: "Cancel runs, and say what became of each. One that cannot be cancelled does not stop the rest, but makes the exit code 1.\n\n" +
			arrayIDHelp + "\n" +
			"With --json, several runs are printed as a list, and a group without its runs.",
		Args: runsOrGroup(&group),
	}), func(cmd *cobra.Command, c *client.Client, args []string) error {
		if group != "" {
			return a.cancelGroup(cmd.Context(), c, group, force)
		}
		return a.cancelRuns(cmd.Context(), c, args, force)
	})
	command.Flags().StringVar(&group, "group", "", "cancel every run of the group with this `ID`")
	command.Flags().BoolVar(&force, "force", false, "send SIGKILL now, whatever the run's grace")
	return command
}

func (a *app) cancelRuns(ctx context.Context, c *client.Client, ids []string, force bool) error {
	runs := []spec.Run{}
	for _, id := range ids {
		run, err := a.cancelRun(ctx, c, id, force)
		switch {
		case err != nil && (len(ids) == 1 || errors.Is(err, client.ErrUnreachable) && len(runs) == 0):
			return err
		case err != nil:
			fmt.Fprintf(a.stderr, "ringside: cannot cancel %s: %s\n", printable(id), printable(err.Error()))
			continue
		}
		runs = append(runs, run)
	}
	switch {
	case a.json && len(ids) == 1:
		return a.printJSON(runs[0])
	case a.json:
		if err := a.printJSON(runs); err != nil {
			return err
		}
	}
	if len(runs) < len(ids) {
		return exitError{code: exitFailed}
	}
	return nil
}

// cancelRun cancels a run, or all of an array. It says what became of that, unless the output is JSON.
func (a *app) cancelRun(ctx context.Context, c *client.Client, id string, force bool) (spec.Run, error) {
	run, err := c.Run(ctx, id)
	if err != nil {
		return run, err
	}
	if meansArray(id, run) {
		group, err := c.CancelGroup(ctx, run.Group, force)
		if err != nil {
			return run, err
		}
		if !a.json {
			fmt.Fprintf(a.stdout, "array %s: %s\n", run.ID, printable(describeCancelled(group)))
		}
		return c.Run(ctx, run.ID)
	}
	cancel := c.Cancel
	if force {
		cancel = c.ForceCancel
	}
	run, err = cancel(ctx, run.ID)
	if err == nil && !a.json {
		writeVerdict(a.stdout, run)
	}
	return run, err
}

func (a *app) cancelGroup(ctx context.Context, c *client.Client, id string, force bool) error {
	group, err := c.CancelGroup(ctx, id, force)
	if err != nil {
		return err
	}
	return printAs(a, group, func(t table, group spec.Group) { t.row(describeCancelled(group)) })
}

func describeCancelled(group spec.Group) string {
	state := string(group.State)
	if !group.State.Ended() {
		state = "is " + state
	}
	return fmt.Sprintf("group %s %s: %s", group.ID, state, group.Reason)
}
