package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) auditCommand() *cobra.Command {
	var limit int
	command := list(a, "List who changed what, newest first",
		func(c *client.Client, ctx context.Context) (spec.ChangeList, error) { return c.Audit(ctx, limit, "") },
		func(t table, list spec.ChangeList) {
			t.row("TIME", "USER", "TOKEN", "ACTION", "TARGET")
			for _, change := range list.Changes {
				t.row(change.At.Local().Format(time.DateTime), change.User, change.Token, change.Action, change.Target)
			}
			if list.Next != "" {
				fmt.Fprintln(a.stderr, "There are older changes; raise --limit to see them.")
			}
		})
	command.Use = "audit"
	command.Flags().IntVar(&limit, "limit", 100, "show at most `N` changes")
	return command
}
