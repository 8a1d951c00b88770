package cli

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"ringside/client"
	"ringside/spec"
)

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
				if err != nil {
					return err
				}
				secret, err := c.SetSecret(cmd.Context(), args[0], value)
				if err != nil {
					return err
				}
				a.printWarning(secret.Warning)
				return nil
			}),
		list(a, "List your secrets", (*client.Client).Secrets, func(t table, list spec.SecretList) {
			t.row("NAME", "UPDATED")
			for _, secret := range list.Secrets {
				t.row(secret.Name, localTime(secret.UpdatedAt))
			}
		}),
		a.removing("rm NAME...", "Delete secrets", "a secret's name", (*client.Client).DeleteSecret),
	)
	return command
}
