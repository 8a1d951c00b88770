package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"ringside/client"
)

// login is the server that clients call when no flag or variable names one.
type login struct {
	Server string `json:"server"`
	Token  string `json:"token"`
	CA     string `json:"ca,omitempty"`
}

func loginFile() string {
	dir, _ := os.UserConfigDir() // With no home folder, the path is relative to the working folder.
	return filepath.Join(dir, "ringside", "login.json")
}

func savedLogin() (saved login) {
	text, _ := os.ReadFile(loginFile())
	_ = json.Unmarshal(text, &saved) // A file that cannot be read counts as no login.
	return saved
}

func (a *app) loginCommand() *cobra.Command {
	var forget bool
	command := &cobra.Command{
		Use: "login [SERVER]", Short: "Remember a server, and a token for it that is read from standard input", Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if forget {
				return os.RemoveAll(loginFile())
			}
			if len(args) == 0 {
				return usageErrorf("login needs a server, as in: ringside login https://head:7464")
			}
			return a.logIn(cmd.Context(), args[0])
		},
	}
	command.Flags().StringVar(&a.ca, "ca", "", caUsage)
	command.Flags().BoolVar(&forget, "forget", false, "forget the saved login")
	return command
}

// logIn reads a token, and saves it once the server has accepted it.
func (a *app) logIn(ctx context.Context, server string) error {
	ca := cmp.Or(a.ca, os.Getenv("RINGSIDE_CA"))
	if ca != "" {
		absolute, err := filepath.Abs(ca)
		if err != nil {
			return err
		}
		ca = absolute
	}
	tlsConfig, err := clientTLS(ca)
	if err != nil {
		return err
	}
	token, err := a.readHidden("Token: ")
	if err != nil {
		return err
	}
	c, err := client.New(client.Config{Server: server, Token: token, TLS: tlsConfig})
	if err != nil {
		return usageErrorf("%v", err)
	}
	defer c.Close()
	who, err := c.Identity(ctx)
	if err != nil {
		return err
	}
	if err := saveLogin(login{Server: c.Server(), Token: token, CA: ca}); err != nil {
		return err
	}
	fmt.Fprintf(a.stdout, "Signed in to %s as %s (%s).\n", c.Server(), who.User, who.Role)
	return nil
}

func saveLogin(saved login) error {
	text, _ := json.Marshal(saved) // Strings always marshal.
	if err := os.MkdirAll(filepath.Dir(loginFile()), 0o700); err != nil {
		return err
	}
	return os.WriteFile(loginFile(), text, 0o600)
}
