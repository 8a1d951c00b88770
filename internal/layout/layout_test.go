// Package layout tests the import graph that docs/architecture.md describes.
package layout

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"ringside/internal/testenv"
)

// layers has the top folders. One may import only those after it.
var layers = []string{"cmd", "cli", "api", "server", "scheduler", "worker", "rank", "store", "hardware", "verdict", "formats", "client", "wire", "spec", "migrations", "probe", "examples", "web"}

func TestImportsRunDownTheLayers(t *testing.T) {
	root, checked := os.DirFS(testenv.Root()), 0
	for place, layer := range layers {
		err := fs.WalkDir(root, layer, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && (entry.Name() == "node_modules" || path == "examples/goclient") { // that one is a user's program, which nothing imports
				return fs.SkipDir
			}
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			source, _ := fs.ReadFile(root, path)
			file, err := parser.ParseFile(token.NewFileSet(), path, source, parser.ImportsOnly)
			if err != nil {
				return err
			}
			for _, imported := range file.Imports {
				inner, ours := strings.CutPrefix(strings.Trim(imported.Path.Value, `"`), "ringside/")
				target, _, _ := strings.Cut(inner, "/")
				if !ours || target == "internal" {
					continue
				}
				checked++
				onNode := layer == "worker" || layer == "rank"
				if slices.Index(layers, target) < place || (onNode && target == "store") {
					t.Errorf("%s imports %s", path, inner)
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if checked == 0 {
		t.Error("found no imports")
	}
}
