package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) scheduleCommand() *cobra.Command {
	command := group("schedule", "Submit a spec or a suite at set times")
	command.AddCommand(
		a.scheduleAddCommand(),
		list(a, "List schedules, with their next and last ticks", (*client.Client).Schedules, writeSchedules),
		a.removing("rm NAME...", "Remove schedules; their groups go on", "a schedule's name", (*client.Client).DeleteSchedule),
	)
	return command
}

func (a *app) scheduleAddCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "add NAME CRON FILE",
		Short: "Add a schedule",
		Long: "Submit a file's specs as a group at each tick of a cron expression, unless the last group is still going.\n\n" +
			"CRON is five fields, or a descriptor such as @daily or \"@every 90m\".\n" +
			"The file, and those that it names by a relative path, are read now.",
		Example: `  ringside schedule add nightly "0 2 * * *" examples/laptop-suite.yaml --time-zone Europe/Paris`,
		Args:    takesSchedule,
	}
	zone := command.Flags().String("time-zone", "", "the expression's `ZONE`, such as Europe/Paris (default UTC)")
	return a.clientCommand(a.withJSON(command), func(cmd *cobra.Command, c *client.Client, args []string) error {
		file := args[2]
		docs, err := readSuite(file)
		if err != nil {
			return err
		}
		if err := uploadInputs(cmd.Context(), c, docs, file); err != nil {
			return err
		}
		added, err := c.AddSchedule(cmd.Context(), spec.ScheduleRequest{Name: args[0], Cron: args[1], TimeZone: *zone}, docs)
		if err != nil {
			return invalidIn(file, err)
		}
		return printAs(a, added, func(t table, added spec.CronSchedule) {
			t.row(fmt.Sprintf("Added %s. Its first tick is at %s.", added.Name, inZone(added.NextTick, added.TimeZone)))
		})
	})
}

// takesSchedule has a hint for an expression without quotes, whose stars the shell turns into the names of files.
func takesSchedule(cmd *cobra.Command, args []string) error {
	const expression = `a cron expression in quotes, such as "0 2 * * *"`
	if len(args) > 3 {
		return fmt.Errorf("add takes a name, %s, and one file, but got %d arguments", expression, len(args))
	}
	return takes("a name", expression, "a spec file")(cmd, args)
}

func writeSchedules(t table, list spec.ScheduleList) {
	t.row("NAME", "USER", "CRON", "ZONE", "NEXT TICK", "LAST GROUP", "LAST TICK", "OUTCOME")
	for _, s := range list.Schedules {
		lastGroup, lastTick, outcome := "-", "-", "-"
		if s.LastGroup != "" {
			lastGroup = fmt.Sprintf("%s (%s)", s.LastGroup, s.LastState)
		}
		if s.LastTick != nil {
			lastTick = inZone(s.LastTick.At, s.TimeZone)
			outcome = string(s.LastTick.Outcome)
			if s.LastTick.Reason != "" {
				outcome += ": " + s.LastTick.Reason
			}
		}
		t.row(s.Name, s.User, s.Cron, s.TimeZone, inZone(s.NextTick, s.TimeZone), lastGroup, lastTick, outcome)
	}
}

// inZone writes a time as a schedule's own clock shows it, or in UTC if this program does not know the zone.
func inZone(moment time.Time, zoneName string) string {
	zone, _ := time.LoadLocation(zoneName)
	return moment.In(cmp.Or(zone, time.UTC)).Format(time.DateTime + " MST")
}
