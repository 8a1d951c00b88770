// Package probe embeds the Python package that observes a user's PyTorch process from inside.
package probe

import (
	"embed"
	"io/fs"
)

//go:embed python/*.py python/ringside_probe/*.py
var embedded embed.FS

// Files is the folder to put first on a rank's PYTHONPATH.
func Files() fs.FS {
	files, _ := fs.Sub(embedded, "python") // It fails only for a malformed name.
	return files
}
