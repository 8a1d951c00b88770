package cli

import (
	"cmp"
	"os"
	"strings"

	"ringside/client"
)

const serverUsage = "the server's `URL` (default $RINGSIDE_SERVER, or the local one)"

// connect returns a client of the server that [app.findServer] chooses, and that client's configuration.
func (a *app) connect(tokenFile string) (*client.Client, client.Config, error) {
	config, err := a.findServer(tokenFile)
	if err != nil {
		return nil, config, err
	}
	config.Progress = a.uploadProgress()
	c, err := client.New(config)
	if err != nil {
		return nil, config, usageErrorf("%v", err)
	}
	return c, config, nil
}

// namedServer is the server that a flag, a variable or the saved login names. It is empty if none does.
func (a *app) namedServer(saved login) string {
	return cmp.Or(a.server, os.Getenv("RINGSIDE_SERVER"), saved.Server)
}

// findServer chooses the server to call and the token to send. The local server's token
// and a saved login's token are each sent only to their own server.
func (a *app) findServer(tokenFile string) (client.Config, error) {
	dir := defaultDataDir()
	saved := savedLogin()
	local := cmp.Or(readLocal(dir, addressFile), client.DefaultServer)
	config := client.Config{Server: cmp.Or(a.namedServer(saved), local), Token: os.Getenv("RINGSIDE_TOKEN")}
	if !sameAddress(config.Server, saved.Server) {
		saved = login{}
	}
	if tokenFile == adminTokenFile {
		config.Token = cmp.Or(config.Token, saved.Token)
	}
	if config.Token == "" && sameAddress(config.Server, local) {
		config.Token = cmp.Or(os.Getenv(tokenVariables[tokenFile]), readLocal(dir, tokenFile))
	}
	tlsConfig, err := clientTLS(cmp.Or(a.ca, os.Getenv("RINGSIDE_CA"), saved.CA))
	if err != nil {
		return config, err
	}
	config.TLS = tlsConfig
	return config, nil
}

func sameAddress(a, b string) bool {
	plain := strings.NewReplacer("http://", "", "localhost:", "127.0.0.1:")
	return plain.Replace(strings.TrimRight(a, "/")) == plain.Replace(b)
}
