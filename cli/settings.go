package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"ringside/client"
	"ringside/spec"
)

// list is a command that prints what fetch returns, as JSON or as a table.
func list[T any](a *app, short string, fetch func(*client.Client, context.Context) (T, error), write func(table, T)) *cobra.Command {
	return a.clientCommand(a.withJSON(&cobra.Command{Use: "ls", Short: short, Args: takes()}), func(cmd *cobra.Command, c *client.Client, _ []string) error {
		value, err := fetch(c, cmd.Context())
		if err != nil {
			return err
		}
		return printAs(a, value, write)
	})
}

// readHidden takes a value from the terminal without showing it, or else from standard input, so that it is in no shell's history.
func (a *app) readHidden(prompt string) (string, error) {
	if fd := int(os.Stdin.Fd()); term.IsTerminal(fd) {
		fmt.Fprint(a.stderr, prompt)
		defer fmt.Fprintln(a.stderr)
		value, err := term.ReadPassword(fd)
		return string(value), err
	}
	value, err := io.ReadAll(io.LimitReader(os.Stdin, 1<<20))
	return strings.TrimRight(string(value), "\r\n"), err
}

func (a *app) secretCommand() *cobra.Command {
	command := group("secret", "Keep the secrets that your runs ask for")
	command.AddCommand(
		a.clientCommand(&cobra.Command{Use: "set NAME", Short: "Store a secret, read from standard input", Args: takes("a name, such as HF_TOKEN")},
			func(cmd *cobra.Command, c *client.Client, args []string) error {
				value, err := a.readHidden("Value of " + args[0] + ": ")
				if err == nil {
					_, err = c.SetSecret(cmd.Context(), args[0], value)
				}
				return err
			}),
		list(a, "List your secrets", (*client.Client).Secrets, func(t table, list spec.SecretList) {
			t.row("NAME", "UPDATED")
			for _, secret := range list.Secrets {
				t.row(secret.Name, secret.UpdatedAt.Local().Format(time.DateTime))
			}
		}),
		a.removing("rm NAME...", "Delete secrets", "a secret's name", (*client.Client).DeleteSecret),
	)
	return command
}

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
