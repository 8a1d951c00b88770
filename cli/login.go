package cli

import (
	"cmp"
	"encoding/json"
	"errors"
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
	dir, _ := os.UserConfigDir() // with no home, it is the working folder
	return filepath.Join(dir, "ringside", "login.json")
}

func savedLogin() (saved login) {
	text, _ := os.ReadFile(loginFile())
	_ = json.Unmarshal(text, &saved) // a file that cannot be read says nothing
	return saved
}

func (a *app) loginCommand() *cobra.Command {
	var forget bool
	command := &cobra.Command{
		Use: "login [SERVER]", Short: "Remember a server, and a token for it that is read from standard input", Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if forget {
				return os.RemoveAll(loginFile())
			} else if len(args) == 0 {
				return usageErrorf("login needs a server, as in: ringside login https://head:7464")
			}
			saved, config := login{}, client.Config{Server: args[0]}
			if ca := cmp.Or(a.ca, os.Getenv("RINGSIDE_CA")); ca != "" {
				saved.CA, _ = filepath.Abs(ca) // an empty one fails below
			}
			if config.TLS, err = trusting(saved.CA); err != nil {
				return err
			}
			if config.Token, err = a.readHidden("Token: "); err != nil {
				return err
			}
			c, err := client.New(config)
			if err != nil {
				return usageErrorf("%v", err)
			}
			defer c.Close()
			who, err := c.Identity(cmd.Context())
			if err != nil {
				return err
			}
			saved.Server, saved.Token = c.Server(), config.Token
			text, _ := json.Marshal(saved) // it holds only strings
			if err := errors.Join(os.MkdirAll(filepath.Dir(loginFile()), 0o700), os.WriteFile(loginFile(), text, 0o600)); err != nil {
				return err
			}
			fmt.Fprintf(a.stdout, "Signed in to %s as %s (%s).\n", saved.Server, who.User, who.Role)
			return nil
		},
	}
	command.Flags().StringVar(&a.ca, "ca", "", caUsage)
	command.Flags().BoolVar(&forget, "forget", false, "forget the saved login")
	return command
}
