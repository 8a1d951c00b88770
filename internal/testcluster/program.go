package testcluster

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"

	"ringside/internal/testenv"
)

// Program is the path of ringside, built from this checkout, and with the race
// detector if the test was.
func Program(t testing.TB) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		testenv.Missing(t, "Linux, where workers run")
	}
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var build = sync.OnceValues(func() (string, error) {
	args := []string{"build"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	// One folder for each checkout, so that Go links again only after a change.
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("ringside-test-%d-%.6x", os.Getuid(), sha256.Sum256(fmt.Append(nil, testenv.Root(), args))))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	path := filepath.Join(dir, "ringside")
	cmd := exec.Command("go", append(args, "-o", path, "./cmd/ringside")...)
	cmd.Dir = testenv.Root()
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%v: %w\n%s", cmd, err, output)
	}
	return path, watchSources()
})

// watchSources looks at the checkout's files. Go's test cache knows only those
// that a test touches itself, and would replay a result after they change.
func watchSources() error {
	return filepath.WalkDir(testenv.Root(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == "node_modules" || strings.HasPrefix(entry.Name(), ".")) {
			return fs.SkipDir
		}
		_, _ = os.Stat(path)
		return nil
	})
}
