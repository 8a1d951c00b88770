package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) usageCommand() *cobra.Command {
	var query client.UsageQuery
	var csv bool
	command := a.clientCommand(a.withJSON(&cobra.Command{Use: "usage", Short: "Show the slot-hours that runs used, and lost to faults", Args: takes()}),
		func(cmd *cobra.Command, c *client.Client, _ []string) error {
			if err := checkUsageQuery(query); err != nil {
				return err
			}
			if csv && a.json {
				return usageErrorf("--csv and --json do not go together")
			}
			if csv {
				return a.printUsageCSV(cmd.Context(), c, query)
			}
			list, err := c.Usage(cmd.Context(), query)
			if err != nil {
				return err
			}
			if len(list.Usage) == 0 && !a.json {
				fmt.Fprintln(a.stderr, "No run had an attempt in this period.")
				return nil
			}
			return printAs(a, list, func(t table, list spec.UsageList) { writeUsage(t, query.By, list) })
		})
	flags := command.Flags()
	flags.StringVar((*string)(&query.By), "by", string(spec.UsageByUser), "add up by this `KEY`: user, tag or node")
	flags.StringVar(&query.From, "from", "", "the first `DATE`, such as 2026-03-01, in UTC; or a time in RFC 3339")
	flags.StringVar(&query.To, "to", "", "the last `DATE`, which is included; or a time in RFC 3339")
	flags.BoolVar(&csv, "csv", false, "print CSV")
	return command
}

func checkUsageQuery(query client.UsageQuery) error {
	if !slices.Contains([]spec.UsageBy{spec.UsageByUser, spec.UsageByTag, spec.UsageByNode}, query.By) {
		return usageErrorf("--by takes user, tag or node, and not %q", query.By)
	}
	if _, _, err := spec.ParsePeriod(query.From, query.To); err != nil {
		return usageErrorf("%v", err)
	}
	return nil
}

func (a *app) printUsageCSV(ctx context.Context, c *client.Client, query client.UsageQuery) error {
	records, err := c.UsageCSV(ctx, query)
	if err != nil {
		return err
	}
	defer records.Close()
	_, err = io.Copy(a.stdout, records)
	return err
}

func writeUsage(t table, by spec.UsageBy, list spec.UsageList) {
	t.row(strings.ToUpper(string(by)), "RUNS", "SLOT-HOURS", "LOST", "LOST SHARE")
	for _, u := range list.Usage {
		t.row(cmp.Or(u.Key, "(none)"), u.Runs, slotHours(u.SlotSeconds), slotHours(u.LostSlotSeconds), fmt.Sprintf("%.1f%%", 100*u.LostShare()))
	}
}

func slotHours(seconds float64) string {
	hours := seconds / 3600
	if hours > 0 && hours < 0.01 {
		return "<0.01"
	}
	return fmt.Sprintf("%.2f", hours)
}
