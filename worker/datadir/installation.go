package datadir

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// Installation is a copy of embedded files that every account may read. Its folder is named
// by their content, so an upgrade leaves the files of running jobs as they are.
type Installation struct {
	dir   string
	files fs.FS
	mu    sync.Mutex
}

// NewInstallation writes nothing yet. The folder parent holds only installations.
func NewInstallation(parent string, files fs.FS) *Installation {
	digest := sha256.New()
	_ = fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, _ error) error { // If they cannot be read, Path says so.
		content, _ := fs.ReadFile(files, name) // a folder has none
		fmt.Fprintf(digest, "%q %d %s", name, len(content), content)
		return nil
	})
	return &Installation{dir: filepath.Join(parent, fmt.Sprintf("%.8x", digest.Sum(nil))), files: files}
}

// Path returns the folder, and writes it first if it is not there.
func (i *Installation) Path() (string, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if _, err := os.Stat(i.dir); err == nil {
		return i.dir, nil
	}
	partial := i.dir + ".new"
	if err := errors.Join(RemoveAll(partial), mkdirForAll(filepath.Dir(i.dir))); err != nil {
		return "", err
	}
	err := fs.WalkDir(i.files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return mkdirForAll(filepath.Join(partial, name))
		}
		return i.copyFile(name, filepath.Join(partial, name))
	})
	if err != nil {
		return "", err
	}
	return i.dir, os.Rename(partial, i.dir)
}

// copyFile syncs the copy, since a folder that a power cut left with empty files would be taken as whole.
func (i *Installation) copyFile(name, to string) error {
	content, err := fs.ReadFile(i.files, name)
	if err != nil {
		return err
	}
	file, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Chmod(0o644), file.Sync(), file.Close())
}

// mkdirForAll makes a folder that every account may read, whatever the umask.
func mkdirForAll(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}

// Prune deletes the installations of other content.
func (i *Installation) Prune() {
	i.mu.Lock()
	defer i.mu.Unlock()
	parent, own := filepath.Split(i.dir)
	entries, _ := os.ReadDir(parent) // there may be none
	for _, entry := range entries {
		if entry.Name() != own {
			_ = RemoveAll(filepath.Join(parent, entry.Name())) // they are small
		}
	}
}
