package cli

import (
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
			a.printWarning(token.Warning)
			return printAs(a, token, func(t table, token spec.Token) { t.row(token.Token) })
		})
	create.Flags().StringVar((*string)(&who.Role), "role", string(spec.RoleMember), "its `ROLE`: admin, member, viewer or worker")
	create.Flags().StringVar(&who.User, "user", "", "the `USER` who owns its runs (default its name)")
	command := group("token", "Make and revoke tokens")
	command.AddCommand(create,
		list(a, "List tokens", (*client.Client).Tokens, func(t table, list spec.TokenList) {
			t.row("ID", "NAME", "ROLE", "USER", "CREATED")
			for _, token := range list.Tokens {
				t.row(token.ID, token.Name, token.Role, token.User, localTime(token.CreatedAt))
			}
		}),
		a.removing("rm ID...", "Revoke tokens, and close their sockets", "a token's id", (*client.Client).RevokeToken))
	return command
}
