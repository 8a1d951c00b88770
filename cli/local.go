package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"ringside/server/access"
)

// The files in a server's data folder through which this machine's clients find it.
const (
	addressFile       = "address"
	adminTokenFile    = "admin-token"
	workerTokenFile   = "worker-token"
	webhookSecretFile = "webhook-secret"
	secretsKeyFile    = "secrets-key"
)

// tokenVariables has the variable that stands in for each token file.
var tokenVariables = map[string]string{
	adminTokenFile:    "RINGSIDE_ADMIN_TOKEN",
	workerTokenFile:   "RINGSIDE_WORKER_TOKEN",
	secretsKeyFile:    "RINGSIDE_SECRETS_KEY",
	webhookSecretFile: "RINGSIDE_WEBHOOK_SECRET",
}

func defaultDataDir() string {
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "ringside")
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".local", "share", "ringside")
	}
	return ".ringside"
}

func readLocal(dir, name string) string {
	data, _ := os.ReadFile(filepath.Join(dir, name)) // A file that cannot be read counts as empty.
	return strings.TrimSpace(string(data))
}

// ownToken is one of a server's own tokens: from its variable, or else from its
// file, which is made on first use and which only its owner can read.
func ownToken(dir, file string) (string, error) {
	variable := tokenVariables[file]
	path := filepath.Join(dir, file)
	if token := strings.TrimSpace(os.Getenv(variable)); token != "" {
		if len(token) < access.MinTokenLength {
			return "", usageErrorf("%s has %d characters; use at least %d", variable, len(token), access.MinTokenLength)
		}
		// Keep the secrets key's file, which may be the only key to stored secrets.
		if file == secretsKeyFile {
			return token, nil
		}
		// Remove any other file, because its token is about to be revoked.
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		return token, nil
	}
	if token := readLocal(dir, file); len(token) >= access.MinTokenLength {
		return token, nil
	}
	token := access.NewSecret()
	if err := os.WriteFile(path, []byte(token+"\n"), 0o600); err != nil {
		return "", fmt.Errorf("keep the server's token: %w", err)
	}
	return token, nil
}

// describeToken is a shell expression for one of a server's own tokens.
func describeToken(dir, file string) string {
	if variable := tokenVariables[file]; os.Getenv(variable) != "" {
		return "$" + variable
	}
	return fmt.Sprintf("$(cat %s)", shellQuote(filepath.Join(dir, file)))
}

func shellQuote(word string) string {
	if word != "" && !strings.ContainsAny(word, " \t\n'\"\\$`&|;<>()*?[]{}#~!") {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
