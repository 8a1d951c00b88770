package objects

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// folder keeps each object in a file.
type folder struct {
	root string
	// making keeps a write from relying on a new directory before that is durable.
	making sync.Mutex
}

func openFolder(location *url.URL) (Store, error) {
	if location.Host != "" || location.User != nil || !filepath.IsAbs(location.Path) {
		return nil, errors.New("takes a folder's absolute path after file://, as in file:///var/lib/ringside-objects")
	}
	if location.RawQuery != "" {
		return nil, errors.New("takes no options for a folder; write a ? in its name as %3F")
	}
	return &folder{root: filepath.Clean(location.Path)}, nil
}

func (f *folder) String() string { return (&url.URL{Scheme: "file", Path: f.root}).String() }

func (f *folder) path(key string) (string, error) {
	if !filepath.IsLocal(key) || filepath.Clean(key) == "." {
		return "", fmt.Errorf("the key %q is not within the folder", key)
	}
	return filepath.Join(f.root, key), nil
}

// checkMounted fails if a key's top-level folder is gone, as when its file system is not mounted.
func (f *folder) checkMounted(key string) error {
	top, _, _ := strings.Cut(key, "/")
	_, err := os.Stat(filepath.Join(f.root, top))
	return err
}

func (f *folder) Prepare(_ context.Context, name string) error {
	path, err := f.path(name)
	if err != nil {
		return err
	}
	f.making.Lock()
	defer f.making.Unlock()
	return makeDirs(path)
}

func (f *folder) Put(ctx context.Context, key string, data []byte) error {
	path, err := f.path(key)
	if err != nil {
		return err
	}
	if err := f.checkMounted(key); err != nil {
		return err
	}
	if err := f.Prepare(ctx, filepath.Dir(key)); err != nil {
		return err
	}
	dir := filepath.Dir(path)
	file, err := os.CreateTemp(dir, ".partial-")
	if err != nil {
		return err
	}
	if err := fillAndRename(file, data, path); err != nil {
		_ = os.Remove(file.Name()) // at worst it goes with its folder
		return err
	}
	return syncDir(dir)
}

func fillAndRename(file *os.File, data []byte, path string) error {
	_, err := file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// makeDirs is os.MkdirAll, but durable.
func makeDirs(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if err := makeDirs(parent); err != nil {
		return err
	}
	// Another server may share the folder.
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(parent)
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (f *folder) Read(_ context.Context, key string, offset, size int64) ([]byte, error) {
	path, err := f.path(key)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrMissing
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, size)
	read, err := file.ReadAt(data, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return data[:read], nil
}

func (f *folder) Delete(_ context.Context, keys []string) error {
	for _, key := range keys {
		path, err := f.path(key)
		if err != nil {
			return err
		}
		if err := f.checkMounted(key); err != nil {
			return err
		}
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return nil
}
