package standin

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/gofrs/flock"
)

// digest hashes a text together with every file under some paths.
func digest(t testing.TB, text string, paths ...string) string {
	t.Helper()
	hash := sha256.New()
	hash.Write([]byte(text))
	for _, root := range paths {
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := os.ReadFile(path)
			fmt.Fprintf(hash, "%s %d %s", path, len(content), content)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// cached is a folder that outlives the test, as Go's own build cache does.
func cached(t testing.TB, name string) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	dir := filepath.Join(cache, "ringside-standin", name)
	if err != nil || os.MkdirAll(dir, 0o755) != nil {
		return t.TempDir()
	}
	return dir
}

// lock keeps other test processes out of a folder until its result is called.
func lock(t testing.TB, dir string) (unlock func()) {
	t.Helper()
	file := flock.New(filepath.Join(dir, "lock"))
	if err := file.Lock(); err != nil {
		t.Fatal(err)
	}
	return func() { _ = file.Close() }
}
