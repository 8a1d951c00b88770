package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) auditCommand() *cobra.Command {
	var limit int
	command := list(a, "List who changed what, newest first",
		func(c *client.Client, ctx context.Context) (spec.ChangeList, error) { return readAudit(ctx, c, limit) },
		func(t table, list spec.ChangeList) {
			t.row("TIME", "USER", "TOKEN", "ACTION", "TARGET", "DETAIL")
			for _, change := range list.Changes {
				t.row(localTime(change.At), change.User, change.Token, change.Action, change.Target, change.Detail)
			}
			if list.Next != "" {
				fmt.Fprintln(a.stderr, "There are older changes; raise --limit to see them.")
			}
		})
	command.Use = "audit"
	command.Flags().IntVar(&limit, "limit", 100, "show at most `N` changes")
	return command
}

// readAudit reads as many pages as it takes to reach limit changes.
func readAudit(ctx context.Context, c *client.Client, limit int) (spec.ChangeList, error) {
	const largestPage = 5000
	list, err := c.Audit(ctx, min(limit, largestPage), "")
	if err != nil {
		return list, err
	}
	for list.Next != "" && len(list.Changes) < limit {
		page, err := c.Audit(ctx, min(limit-len(list.Changes), largestPage), list.Next)
		if err != nil {
			return list, err
		}
		list.Changes = append(list.Changes, page.Changes...)
		list.Next = page.Next
	}
	return list, nil
}
