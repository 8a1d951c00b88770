package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// keepUnpackedFor outlasts the longest back-off.
	keepUnpackedFor = 10 * time.Minute
	maxUnpacked     = 64
)

// UnpackedCache keeps the folders that an attempt unpacked, for its run's next attempt on this node.
// Ranks may have changed them, so all that is not as it was unpacked is deleted first.
type UnpackedCache struct {
	dir   string
	tasks sync.WaitGroup

	mu      sync.Mutex
	folders []*unpacked // oldest first
}

type unpacked struct {
	key, path string
	expiry    *time.Timer
	// pruned is closed once intact and whole are set.
	pruned chan struct{}
	intact map[string]bool // nil if the folder is of no use
	whole  bool
}

// Listing has all that a folder held when it was unpacked, by name.
type Listing map[string]stamp

// stamp changes with any change to a file, and with a folder's mode or owner.
type stamp struct {
	mode           fs.FileMode
	uid, gid       uint32
	inode          uint64
	size, modified int64
	changed        int64
}

func stampOf(info fs.FileInfo) stamp {
	stat := info.Sys().(*syscall.Stat_t)
	s := stamp{mode: info.Mode(), uid: stat.Uid, gid: stat.Gid, inode: stat.Ino}
	if !info.IsDir() {
		s.size = info.Size()
		s.modified = info.ModTime().UnixNano()
		s.changed = changeTime(stat)
	}
	return s
}

// OpenUnpackedCache deletes what an earlier worker left in dir.
func OpenUnpackedCache(dir string) (*UnpackedCache, error) {
	if err := errors.Join(RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return nil, fmt.Errorf("open the cache of unpacked folders: %w", err)
	}
	return &UnpackedCache{dir: dir}, nil
}

// List describes a folder that has just been unpacked.
func List(dir string) (Listing, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	listing := Listing{}
	err = walk(root, ".", func(name string, info fs.FileInfo) (bool, error) {
		listing[name] = stampOf(info)
		return true, nil
	})
	return listing, err
}

// walk visits all that is beneath a folder. It enters a folder if visit says so.
func walk(root *os.Root, folder string, visit func(name string, info fs.FileInfo) (enter bool, err error)) error {
	dir, err := root.OpenFile(folder, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	entries, err := dir.Readdir(0)
	dir.Close()
	if err != nil {
		return err
	}
	for _, info := range entries {
		name := path.Join(folder, info.Name())
		enter, err := visit(name, info)
		if err != nil {
			return err
		}
		if !enter || !info.IsDir() {
			continue
		}
		if err := walk(root, name, visit); err != nil {
			return err
		}
	}
	return nil
}

// Put moves a folder into the cache, unless it cannot. Whatever the ranks wrote there must be saved by now.
func (c *UnpackedCache) Put(key, dir string, listing Listing) {
	folder := &unpacked{key: key, path: filepath.Join(c.dir, rand.Text()), pruned: make(chan struct{})}
	if os.Rename(dir, folder.path) != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tasks.Go(func() { folder.prune(listing) })
	folder.expiry = time.AfterFunc(keepUnpackedFor, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.drop(folder)
	})
	c.folders = append(c.folders, folder)
	if len(c.folders) > maxUnpacked {
		c.drop(c.folders[0])
	}
}

// prune deletes all that differs from the listing.
func (u *unpacked) prune(listing Listing) {
	defer close(u.pruned)
	if info, err := os.Lstat(u.path); err != nil || !info.IsDir() {
		return // The ranks put something else in its place.
	}
	root, err := os.OpenRoot(u.path)
	if err != nil {
		return
	}
	defer root.Close()
	intact := make(map[string]bool, len(listing))
	err = walk(root, ".", func(name string, info fs.FileInfo) (bool, error) {
		if listing[name] != stampOf(info) {
			return false, root.RemoveAll(name)
		}
		intact[name] = true
		return true, nil
	})
	if err != nil || root.Chmod(".", 0o700) != nil {
		return
	}
	u.intact = intact
	u.whole = len(intact) == len(listing)
}

// Take moves a folder out of the cache to dir, and returns the names in it. Unless it is whole, others have to be unpacked again.
// If there is no such folder, or it would not be whole and mustBeWhole is set, intact is nil.
func (c *UnpackedCache) Take(key, dir string, mustBeWhole bool) (intact map[string]bool, whole bool) {
	folder := c.remove(key)
	if folder == nil {
		return nil, false
	}
	<-folder.pruned
	usable := folder.intact != nil && (folder.whole || !mustBeWhole)
	if usable && os.Rename(folder.path, dir) == nil {
		return folder.intact, folder.whole
	}
	c.delete(folder)
	return nil, false
}

func (c *UnpackedCache) remove(key string) *unpacked {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.folders, func(u *unpacked) bool { return u.key == key })
	if i < 0 {
		return nil
	}
	folder := c.folders[i]
	folder.expiry.Stop()
	c.folders = slices.Delete(c.folders, i, i+1)
	return folder
}

// drop deletes a folder that is still in the cache. The caller holds the lock.
func (c *UnpackedCache) drop(folder *unpacked) {
	if i := slices.Index(c.folders, folder); i >= 0 {
		folder.expiry.Stop()
		c.folders = slices.Delete(c.folders, i, i+1)
		c.delete(folder)
	}
}

func (c *UnpackedCache) delete(folder *unpacked) {
	c.tasks.Go(func() {
		<-folder.pruned
		_ = RemoveAll(folder.path) // the next worker tries again
	})
}

// Close empties the cache. No other call may be under way.
func (c *UnpackedCache) Close() {
	c.mu.Lock()
	for len(c.folders) > 0 {
		c.drop(c.folders[0])
	}
	c.mu.Unlock()
	c.tasks.Wait()
}
