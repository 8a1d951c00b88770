package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) tokenCommand() *cobra.Command {
	var who spec.Identity
	create := a.clientCommand(a.withJSON(&cobra.Command{Use: "create NAME", Short: "Make a token, and print it once", Args: takes("a name for the token")}),
		func(cmd *cobra.Command, c *client.Client, args []string) error {
			who.Name = args[0]
			token, err := c.CreateToken(cmd.Context(), who)
			if err != nil {
				return err
			}
			return printAs(a, token, func(t table, token spec.Token) { t.row(token.Token) })
		})
	create.Flags().StringVar((*string)(&who.Role), "role", string(spec.RoleMember), "its `ROLE`: admin, member, viewer or worker")
	create.Flags().StringVar(&who.User, "user", "", "the `USER` who owns its runs (default its name)")
	command := group("token", "Make and revoke tokens")
	command.AddCommand(create,
		list(a, "List tokens", (*client.Client).Tokens, func(t table, list spec.TokenList) {
			t.row("ID", "NAME", "ROLE", "USER", "CREATED")
			for _, token := range list.Tokens {
				t.row(token.ID, token.Name, token.Role, token.User, token.CreatedAt.Local().Format(time.DateTime))
			}
		}),
		a.removing("rm ID...", "Revoke tokens, and close their sockets", "a token's id", (*client.Client).RevokeToken))
	return command
}

// removing is a command that deletes each of its arguments.
func (a *app) removing(use, short, needs string, remove func(*client.Client, context.Context, string) error) *cobra.Command {
	return a.clientCommand(&cobra.Command{Use: use, Short: short, Args: atLeast(needs)}, func(cmd *cobra.Command, c *client.Client, args []string) (err error) {
		for i := 0; i < len(args) && err == nil; i++ {
			err = remove(c, cmd.Context(), args[i])
		}
		return err
	})
}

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
