// Package images gets a node the images that its runs name. It pulls each from its registry once,
// keeps it as a .sif in a bounded cache, and gives each allocation a hard link to that file.
// So the file's count of links says whether it is in use, even to a worker that has just started.
package images

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"ringside/worker/datadir"
)

// DefaultCacheBytes bounds the cache unless the worker is told otherwise.
const DefaultCacheBytes = 100 << 30

const (
	// partialFolder holds the pulls that are under way. An entry appears in the cache by one rename.
	partialFolder = "partial"
	imageFile     = "image.sif"
)

// Config describes a node's cache.
type Config struct {
	Dir      string
	MaxBytes int64
	// PlainHTTP lists the registries, other than loopback, that may be reached without TLS.
	PlainHTTP []string
	Convert   Converter
}

// Cache has a folder for each image, whose time says when it was last used.
type Cache struct {
	Config
	transport *http.Transport
	files     fileDigests

	mu    sync.Mutex
	pulls map[string]*pull // by key
}

// Open deletes what an earlier worker's pulls left.
func Open(config Config) (*Cache, error) {
	config.MaxBytes = cmp.Or(config.MaxBytes, DefaultCacheBytes)
	c := &Cache{Config: config, transport: newTransport(), pulls: map[string]*pull{}}
	if err := datadir.RemoveAll(filepath.Join(c.Dir, partialFolder)); err != nil {
		return nil, fmt.Errorf("delete unfinished pulls: %w", err)
	}
	c.Trim()
	return c, nil
}

// Close drops the idle connections to registries.
func (c *Cache) Close() { c.transport.CloseIdleConnections() }

// keyOf includes the repository, since a login proves access to a digest only there.
func keyOf(repository, digest string) string { return hashOf(repository + "@" + digest) }

func hashOf(text string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text))) }

func (c *Cache) path(key, name string) string { return filepath.Join(c.Dir, key, name) }

// grantFile exists once a registry has let the user have the image.
func (c *Cache) grantFile(key, user string) string { return c.path(key, "user-"+hashOf(user)) }

func (c *Cache) wasGranted(key, user string) bool {
	_, err := os.Stat(c.grantFile(key, user))
	return err == nil
}

// link gives a request the cached image. Its error is [os.ErrNotExist] if there is none. The caller holds the lock.
func (c *Cache) link(key string, r *Request) error {
	if err := os.Link(c.path(key, imageFile), r.Link); err != nil {
		return err
	}
	_ = os.WriteFile(c.grantFile(key, r.User), nil, 0o600) // it matters only while the registry is away
	now := time.Now()
	return os.Chtimes(filepath.Join(c.Dir, key), now, now)
}

// Trim deletes the images that were used least recently until the cache is within its bound. It leaves those in use.
func (c *Cache) Trim() { c.trimTo(c.MaxBytes) }

type entry struct {
	key    string
	bytes  int64
	usedAt time.Time
}

func (c *Cache) trimTo(maxBytes int64) (freed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	idle, total := c.survey()
	slices.SortFunc(idle, func(a, b entry) int { return a.usedAt.Compare(b.usedAt) })
	for _, e := range idle {
		if total <= maxBytes {
			break
		}
		if os.RemoveAll(filepath.Join(c.Dir, e.key)) == nil {
			total -= e.bytes
			freed = true
		}
	}
	return freed
}

// survey lists the images that nothing uses or waits for, and sums the sizes of all. It marks the others as used now.
func (c *Cache) survey() (idle []entry, total int64) {
	folders, _ := os.ReadDir(c.Dir) // the first pull makes it
	for _, folder := range folders {
		key := folder.Name()
		used, err := folder.Info()
		file, fileErr := os.Stat(c.path(key, imageFile))
		if errors.Join(err, fileErr) != nil {
			continue
		}
		total += file.Size()
		if file.Sys().(*syscall.Stat_t).Nlink > 1 || c.pulls[key] != nil {
			now := time.Now()
			_ = os.Chtimes(filepath.Join(c.Dir, key), now, now) // at worst it is evicted early
			continue
		}
		idle = append(idle, entry{key, file.Size(), used.ModTime()})
	}
	return idle, total
}
