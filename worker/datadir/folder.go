// Package datadir is a worker's data folder: its lock, the worker's identity, the caches of inputs and the probe's installation.
package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// Folder is a worker's data folder, locked.
type Folder struct {
	Path     string // absolute
	WorkerID string
	lock     *flock.Flock
}

// Open creates the folder if need be, and locks it.
func Open(path string) (*Folder, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	f := &Folder{Path: path, lock: flock.New(filepath.Join(path, "worker.lock"))}
	if err := os.MkdirAll(f.Allocations(), 0o700); err != nil {
		return nil, fmt.Errorf("make the data folder: %w", err)
	}
	locked, err := f.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the data folder: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("another worker is using %s; stop it, or give this one its own --data", path)
	}
	f.WorkerID, err = identity(filepath.Join(path, "worker-id"))
	if err != nil {
		f.Close()
		return nil, fmt.Errorf("keep the worker's id: %w", err)
	}
	return f, nil
}

// AdmitRanks lets other accounts pass through to their own allocations' folders.
func (f *Folder) AdmitRanks() error {
	for dir := filepath.Dir(f.Path); dir != "/"; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && info.Mode()&0o001 == 0 {
			return fmt.Errorf("ranks of other accounts cannot pass through %s; choose another --data, such as /var/lib/ringside-worker", dir)
		}
	}
	return errors.Join(os.Chmod(f.Path, 0o711), os.Chmod(f.Allocations(), 0o711))
}

// Close releases the lock.
func (f *Folder) Close() { f.lock.Close() }

// Allocations holds one folder for each allocation, named by its attempt's id.
func (f *Folder) Allocations() string { return filepath.Join(f.Path, "shares") }

// Blobs is the folder of the [BlobCache].
func (f *Folder) Blobs() string { return filepath.Join(f.Path, "blobs") }

// Unpacked is the folder of the [UnpackedCache].
func (f *Folder) Unpacked() string { return filepath.Join(f.Path, "unpacked") }

// Images holds the cache of images.
func (f *Folder) Images() string { return filepath.Join(f.Path, "images") }

// Held holds the files that could not be uploaded.
func (f *Folder) Held() string { return filepath.Join(f.Path, "held") }

// Probes holds the [Installation] of the Python probe.
func (f *Folder) Probes() string { return filepath.Join(f.Path, "python") }

// IsFileName reports whether text from the server may name a folder that we will delete.
func IsFileName(text string) bool {
	return filepath.IsLocal(text) && filepath.Base(text) == text && text != "."
}

// identity reads the id in path, or generates one and stores it there.
func identity(path string) (string, error) {
	kept, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if id := strings.TrimSpace(string(kept)); id != "" {
		return id, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	id := rand.Text()
	_, err = file.WriteString(id + "\n")
	return id, errors.Join(err, file.Sync(), file.Close())
}

// RemoveAll is [os.RemoveAll], but it also deletes folders that a rank left read-only.
func RemoveAll(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // the second try says what is still in the way
		}
		return nil
	})
	return os.RemoveAll(path)
}
