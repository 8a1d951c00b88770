// Package released builds earlier releases of ringside from this checkout's history,
// for tests and benchmarks that run one beside the current build.
package released

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"

	"ringside/internal/testenv"
)

// The commits of the releases.
const (
	// V1 is the first release.
	V1 = "595cf7d"
	// Latest is the newest release.
	Latest = "38975f6"
)

// Build returns the path of ringside as built from a commit. The program is cached in the
// temporary folder, so only the first call for a commit compiles anything.
// In a checkout that lacks the commit, such as a shallow clone, it calls [testenv.Missing].
func Build(tb testing.TB, commit string) string {
	tb.Helper()
	testenv.NeedTool(tb, "git")
	testenv.NeedTool(tb, "tar")
	hash, err := run(testenv.Root(), "git", "rev-parse", "--verify", "--quiet", commit+"^{commit}")
	if err != nil {
		testenv.Missing(tb, "commit "+commit+" in the checkout's history (git fetch --unshallow)")
	}
	program, err := cached(hash)
	if err != nil {
		tb.Fatalf("build commit %s: %v", commit, err)
	}
	return program
}

// cached builds the program unless an earlier call has, in this process or in another.
func cached(hash string) (program string, err error) {
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("ringside-released-%d-%s", os.Getuid(), hash))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	program = filepath.Join(dir, "ringside")
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}
	source := filepath.Join(dir, "source")
	defer os.RemoveAll(source)
	if err := export(hash, source); err != nil {
		return "", err
	}
	// The program gets its name only when it is complete, so an interrupted build is not mistaken for one.
	unfinished := filepath.Join(source, "ringside")
	if _, err := run(source, "go", "build", "-buildvcs=false", "-o", unfinished, "./cmd/ringside"); err != nil {
		return "", err
	}
	return program, os.Rename(unfinished, program)
}

// export replaces dir with the files of a commit.
func export(hash, dir string) error {
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)); err != nil {
		return err
	}
	archive := filepath.Join(dir, "source.tar")
	if _, err := run(testenv.Root(), "git", "archive", "--output", archive, hash); err != nil {
		return err
	}
	_, err := run(dir, "tar", "-xf", archive)
	return err
}

// run returns what a command printed on its standard output, trimmed.
func run(dir, name string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(output)), nil
}
