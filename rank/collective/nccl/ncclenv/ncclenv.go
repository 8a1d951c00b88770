// Package ncclenv reads NCCL's settings, without loading it.
package ncclenv

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
)

// Get finds a value as NCCL does: in the environment, then in the user's file, then in the system's.
func Get(name string) string {
	if value, ok := os.LookupEnv(name); ok {
		return value
	}
	for _, path := range []string{cmp.Or(os.Getenv("NCCL_CONF_FILE"), filepath.Join(os.Getenv("HOME"), ".nccl.conf")), "/etc/nccl.conf"} {
		text, _ := os.ReadFile(path) // most nodes have neither
		for line := range strings.Lines(string(text)) {
			if value, ok := strings.CutPrefix(line, name+"="); ok {
				return strings.TrimRight(value, "\r\n")
			}
		}
	}
	return ""
}
