package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) updateCommand() *cobra.Command {
	var update spec.RunUpdate
	var hold, release bool
	command := a.clientCommand(a.withJSON(&cobra.Command{
		Use:   "update RUN",
		Short: "Change a run's priority, time limit, hold, tags or notes",
		Long: "Change a run's priority, time limit, hold, tags or notes. All the changes are made, or none.\n\n" +
			"A time limit counts from the attempt's start, so one that has already passed stops the run.\n" +
			"A held run starts no attempt until it is released. An attempt that has started goes on.\n" +
			arrayIDHelp,
		Example: "  ringside update 7 --timeout 4d\n  ringside update 7 --tag baseline --untag draft --notes 'diverges after step 900'",
		Args:    takes("a run's id"),
	}), func(cmd *cobra.Command, c *client.Client, args []string) error {
		if !anyChanged(cmd, "priority", "timeout", "hold", "release", "tag", "untag", "notes") {
			return usageErrorf("update needs one of --priority, --timeout, --hold, --release, --tag, --untag or --notes")
		}
		switch holds, releases := anyChanged(cmd, "hold"), anyChanged(cmd, "release"); {
		case holds && releases:
			return usageErrorf("give either --hold or --release")
		case holds:
			update.Held = &hold
		case releases:
			update.Held = new(!release)
		}
		return a.updateRun(cmd.Context(), c, args[0], update)
	})
	flags := command.Flags()
	flags.SortFlags = false
	flags.Var(funcFlag{func(text string) (err error) {
		update.Priority, err = parsePriority(text)
		return err
	}}, "priority", "the new priority, `N`")
	flags.Var(funcFlag{func(text string) (err error) {
		if text == noValue {
			text = "0s"
		}
		update.Timeout, err = parseDuration(text)
		return err
	}}, "timeout", "the new time limit of each attempt: a `DURATION`, or none")
	flags.BoolVar(&hold, "hold", false, "keep it from starting")
	flags.BoolVar(&release, "release", false, "let a held run start")
	flags.StringArrayVar(&update.AddTags, "tag", nil, "add a `TAG`; may be repeated")
	flags.StringArrayVar(&update.RemoveTags, "untag", nil, "remove a `TAG`; may be repeated")
	flags.Var(funcFlag{func(text string) error {
		update.Notes = &text
		return nil
	}}, "notes", "replace its notes with `TEXT`")
	return command
}

func (a *app) updateRun(ctx context.Context, c *client.Client, id string, update spec.RunUpdate) error {
	run, err := c.Run(ctx, id)
	if err != nil {
		return err
	}
	if meansArray(id, run) {
		tasks, err := updateArray(ctx, c, run, update)
		if err != nil {
			return err
		}
		return printAs(a, tasks, func(t table, tasks []spec.Run) {
			t.row(fmt.Sprintf("array %s is updated: %s", run.ID, spec.Count(len(tasks), "task")))
		})
	}
	run, err = c.Update(ctx, run.ID, update)
	switch {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(run)
	}
	fmt.Fprintf(a.stdout, "run %s is updated\n", run.ID)
	t := newTable(a.stdout)
	t.field("state", run.State)
	writeSettings(t, run)
	t.flush()
	return nil
}

// writeSettings writes those that `update` changes, where they are set.
func writeSettings(t table, run spec.Run) {
	if run.Spec.Priority != 0 {
		t.field("priority", run.Spec.Priority)
	}
	t.field("timeout", describeTimeout(run))
	switch {
	case run.Held && run.State == spec.Queued:
		t.field("held by", run.HeldBy)
	case run.Held:
		t.field("held by", run.HeldBy+"; this attempt goes on, and no other starts")
	}
	t.field("tags", strings.Join(run.Spec.Tags, ", "))
	name := "notes"
	for line := range strings.Lines(run.Spec.Notes) {
		t.field(name, strings.TrimRight(line, "\r\n"))
		name = ""
	}
}

func describeTimeout(run spec.Run) string {
	if run.Spec.Timeout == 0 {
		return ""
	}
	text := run.Spec.Timeout.String()
	if run.State != spec.Starting && run.State != spec.Running || len(run.Attempts) == 0 {
		return text
	}
	deadline := run.Attempts[len(run.Attempts)-1].Deadline
	switch {
	case deadline == nil:
		return text
	case deadline.Before(time.Now()):
		return text + ", which has passed, so the attempt stops now"
	}
	return text + ", until " + localTime(*deadline)
}
