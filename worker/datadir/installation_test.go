package datadir

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/fstest"
)

func TestAnUpgradeInstallsBesideTheFilesInUse(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	parent := filepath.Join(t.TempDir(), "python")
	install := func(content string) (*Installation, string) {
		i := NewInstallation(parent, fstest.MapFS{"package/a.py": {Data: []byte(content)}})
		dir, err := i.Path()
		if err != nil {
			t.Fatal(err)
		}
		return i, filepath.Join(dir, "package/a.py")
	}
	_, old := install("old")
	upgraded, current := install("new")
	for path, want := range map[string]string{old: "old", current: "new"} {
		if got, err := os.ReadFile(path); string(got) != want {
			t.Errorf("%s has %q (%v), want %q", path, got, err, want)
		}
	}
	for path := current; path != filepath.Dir(parent); path = filepath.Dir(path) {
		if info, _ := os.Stat(path); info.Mode()&0o004 == 0 {
			t.Errorf("%s has the mode %v, want it readable by all", path, info.Mode())
		}
	}
	upgraded.Prune()
	if _, err := os.Stat(old); err == nil {
		t.Error("the old files are left after pruning")
	}
	if _, err := os.Stat(current); err != nil {
		t.Errorf("pruning took the current files: %v", err)
	}
}
