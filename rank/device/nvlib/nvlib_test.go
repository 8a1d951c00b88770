//go:build linux && cgo

package nvlib

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ringside/internal/testenv"
	"ringside/spec"
)

func TestALibraryIsFoundInTheSitePackagesOfThePythonOnPath(t *testing.T) {
	prefix := t.TempDir()
	want := Want{File: "libringside-test.so.2", Variable: "RINGSIDE_TEST_LIBRARY", Install: "Install it"}
	path := filepath.Join(prefix, "lib/python3.12/site-packages/nvidia/test/lib", want.File)
	compile := exec.Command(testenv.NeedTool(t, "gcc"), "-shared", "-x", "c", "-o", path, "-")
	compile.Stdin = strings.NewReader("int answer(void) { return 42; }")
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), compile.Run()); err != nil {
		t.Fatal(err)
	}
	wantMissing := func(err error, evidence string) {
		t.Helper()
		if cause, ok := errors.AsType[*spec.Cause](err); !ok || cause.Code != spec.CauseMissingLibrary || !strings.Contains(cause.Evidence, evidence) {
			t.Errorf("got %v, want a missing library and %q", err, evidence)
		}
	}
	_, err := Open(want)
	wantMissing(err, "pip or conda")

	t.Setenv("PATH", filepath.Join(prefix, "bin"))
	library, err := Open(want)
	if err != nil || library.Path != path {
		t.Fatalf("got %v, %v", library, err)
	}
	if _, err := library.Symbol("answer"); err != nil {
		t.Error(err)
	}
	_, err = library.Symbol("question")
	wantMissing(err, "has no question")

	library, err = Open(Want{File: "libringside-test.so.3", Older: want.File})
	if err != nil || library.Path != path {
		t.Errorf("for an older version, got %v, %v", library, err)
	}

	t.Setenv(want.Variable, prefix) // an override is never passed over
	_, err = Open(want)
	wantMissing(err, want.Variable)
}
