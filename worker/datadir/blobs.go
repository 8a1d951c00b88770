package datadir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"ringside/spec"
)

// BlobCacheBytes bounds the inputs that are kept for later runs.
const BlobCacheBytes = 16 << 30

// BlobCache keeps verified blobs by their digest, and drops the least recently
// used. An allocation gets a hard link, so dropping a blob never affects a running rank.
type BlobCache struct {
	dir      string
	limit    int64
	download func(context.Context, spec.Path, *os.File) error

	mu       sync.Mutex
	fetching map[spec.Path]chan struct{} // each is closed when its download ends
}

const partialFolder = "partial"

// Digest is the file name of a blob.
func Digest(blob spec.Path) string { return strings.TrimPrefix(string(blob), spec.BlobPrefix) }

// OpenBlobCache opens a cache of at most limit bytes, and deletes any unfinished downloads.
func OpenBlobCache(dir string, limit int64, download func(context.Context, spec.Path, *os.File) error) (*BlobCache, error) {
	partial := filepath.Join(dir, partialFolder)
	if err := errors.Join(os.RemoveAll(partial), os.MkdirAll(partial, 0o700)); err != nil {
		return nil, fmt.Errorf("open the cache of inputs: %w", err)
	}
	return &BlobCache{dir: dir, limit: limit, download: download, fetching: map[spec.Path]chan struct{}{}}, nil
}

// Place makes target a read-only file with the blob's bytes.
func (c *BlobCache) Place(ctx context.Context, blob spec.Path, target string) error {
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	release, err := c.claim(ctx, blob)
	if err != nil {
		return err
	}
	defer release()
	cached := filepath.Join(c.dir, Digest(blob))
	if os.Link(cached, target) == nil {
		_ = os.Chtimes(cached, time.Time{}, time.Now()) // at worst it is dropped early
		return nil
	}
	file, err := os.CreateTemp(filepath.Join(c.dir, partialFolder), "")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := c.download(ctx, blob, file); err != nil {
		return err
	}
	// A cached file is trusted without a second check, so sync it before it gets its name.
	if err := errors.Join(file.Chmod(0o444), file.Sync()); err != nil {
		return err
	}
	_ = os.Link(file.Name(), cached) // a file system without links goes without a cache
	c.trim()
	return os.Rename(file.Name(), target)
}

// claim waits until no other allocation is fetching the blob, and keeps the others waiting until release is called.
func (c *BlobCache) claim(ctx context.Context, blob spec.Path) (release func(), err error) {
	mine := make(chan struct{})
	release = func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.fetching, blob)
		close(mine)
	}
	for {
		c.mu.Lock()
		other, taken := c.fetching[blob]
		if !taken {
			c.fetching[blob] = mine
		}
		c.mu.Unlock()
		if !taken {
			return release, nil
		}
		select {
		case <-other:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (c *BlobCache) trim() {
	entries, _ := os.ReadDir(c.dir) // the next download tries again
	var blobs []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			blobs = append(blobs, info)
		}
	}
	slices.SortFunc(blobs, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	room := c.limit
	for _, blob := range blobs {
		if blob.Size() <= room {
			room -= blob.Size()
		} else {
			_ = os.Remove(filepath.Join(c.dir, blob.Name()))
		}
	}
}
