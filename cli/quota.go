package cli

import (
	"strconv"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) quotaCommand() *cobra.Command {
	command := group("quota", "Limit the slots that users hold")
	command.AddCommand(
		a.clientCommand(&cobra.Command{Use: "set USER SLOTS", Short: "Limit the slots that a user's runs hold at once", Args: takes("a user", "a number of slots")},
			func(cmd *cobra.Command, c *client.Client, args []string) error {
				slots, err := strconv.Atoi(args[1])
				if err != nil {
					return usageErrorf("%q is not a number of slots", args[1])
				}
				return c.SetQuota(cmd.Context(), args[0], slots)
			}),
		list(a, "List users' quotas and use", (*client.Client).Quotas, func(t table, list spec.QuotaList) {
			t.row("USER", "USED", "QUOTA")
			for _, quota := range list.Quotas {
				limit := "none"
				if quota.Slots != nil {
					limit = strconv.Itoa(*quota.Slots)
				}
				t.row(quota.User, quota.Used, limit)
			}
		}),
		a.removing("rm USER...", "Lift users' quotas", "a user", (*client.Client).DeleteQuota),
	)
	return command
}
