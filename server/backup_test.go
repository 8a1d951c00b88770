package server

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestAnUnfinishedBackupIsRemovedWhateverTheDataFolderIsCalled(t *testing.T) {
	root := t.TempDir()
	own := filepath.Join(root, "data[1]", "backup-in-progress-7")
	neighbours := filepath.Join(root, "data1", "backup-in-progress-7")
	if err := errors.Join(os.MkdirAll(own, 0o700), os.MkdirAll(neighbours, 0o700)); err != nil {
		t.Fatal(err)
	}
	removeUnfinishedBackups(filepath.Dir(own))
	if _, err := os.Stat(own); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("looking for the unfinished backup gave %v, want it gone", err)
	}
	if _, err := os.Stat(neighbours); err != nil {
		t.Errorf("another folder's backup was touched: %v", err)
	}
}
