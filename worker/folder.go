package worker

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

// What the worker keeps in an allocation's folder, beside the supervisor's files and the spool.
const (
	workFolder      = "work"
	artifactsFolder = "artifacts"
	inputsFolder    = "inputs"
	binFolder       = "bin"
	relaySocket     = "keys.sock"
	planFile        = "keep.gob"
	// savedFile says that the ranks' files are uploaded or held, and why any are held.
	savedFile = "saved"
)

// dataFolder is a worker's data folder, locked.
type dataFolder struct {
	path     string // absolute
	workerID string
	lock     *flock.Flock
}

func openDataFolder(path string) (*dataFolder, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	f := &dataFolder{path: path, lock: flock.New(filepath.Join(path, "worker.lock"))}
	if err := os.MkdirAll(f.allocations(), 0o700); err != nil {
		return nil, fmt.Errorf("make the data folder: %w", err)
	}
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("lock the data folder: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("another worker is using %s; stop it, or give this one its own --data", path)
	}
	if f.workerID, err = identity(filepath.Join(path, "worker-id")); err != nil {
		f.close()
		return nil, fmt.Errorf("keep the worker's id: %w", err)
	}
	return f, nil
}

// admitRanks lets other accounts pass through to their own shares' folders.
func (f *dataFolder) admitRanks() error {
	for dir := filepath.Dir(f.path); dir != "/"; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && info.Mode()&0o001 == 0 {
			return fmt.Errorf("ranks of other accounts cannot pass through %s; choose another --data, such as /var/lib/ringside-worker", dir)
		}
	}
	return errors.Join(os.Chmod(f.path, 0o711), os.Chmod(f.allocations(), 0o711))
}

func (f *dataFolder) close() { f.lock.Close() }

func (f *dataFolder) allocations() string { return filepath.Join(f.path, "shares") }

func (f *dataFolder) blobs() string { return filepath.Join(f.path, "blobs") }

func (f *dataFolder) held() string { return filepath.Join(f.path, "held") }

// isFileName reports whether text from the server may name a folder that we will delete.
func isFileName(text string) bool {
	return filepath.IsLocal(text) && filepath.Base(text) == text && text != "."
}

// identity reads the id in path, or draws one and keeps it there.
func identity(path string) (string, error) {
	kept, err := os.ReadFile(path)
	if id := strings.TrimSpace(string(kept)); id != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return id, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	id := rand.Text()
	_, err = file.WriteString(id + "\n")
	return id, errors.Join(err, file.Sync(), file.Close())
}

// removeAll also deletes folders that a rank left read-only.
func removeAll(path string) error {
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
