package keep

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"ringside/spec"
)

// Held is the node's store of files that could not be uploaded, in a folder for each run.
type Held struct {
	Dir string
	// mu keeps an attempt from getting half of what another is leaving.
	mu sync.Mutex
	// stranded has the folders elsewhere whose files could not be moved in, each with its run's key.
	stranded sync.Map
}

// Path is a run's folder.
func (h *Held) Path(runKey string) string { return filepath.Join(h.Dir, runKey) }

// Usage counts a run's files. It is nil if the run never had any here.
func (h *Held) Usage(runKey string) *spec.HeldFiles { return usageOf(h.Path(runKey)) }

func usageOf(dir string) *spec.HeldFiles {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	usage := &spec.HeldFiles{Path: dir}
	_ = walk(root, ".", nil, func(_ string, info fs.FileInfo) { // what can be read is counted
		usage.Files++
		usage.Bytes += info.Size()
	})
	return usage
}

// Strand records that dir, which lies outside the store, holds files of a run. It returns their count and size.
func (h *Held) Strand(runKey, dir string) *spec.HeldFiles {
	h.stranded.Store(dir, runKey)
	return cmp.Or(usageOf(dir), &spec.HeldFiles{Path: dir, Files: 1})
}

// Folders lists the folders that may hold files of a run.
func (h *Held) Folders(runKey string) []string {
	dirs := []string{h.Path(runKey)}
	for dir, key := range h.stranded.Range {
		if key == runKey {
			dirs = append(dirs, dir.(string))
		}
	}
	return dirs
}

// Bytes is the size of all runs' files.
func (h *Held) Bytes() (total int64) {
	add := func(dir string) {
		if usage := usageOf(dir); usage != nil {
			total += usage.Bytes
		}
	}
	runs, _ := os.ReadDir(h.Dir) // most nodes have none
	for _, run := range runs {
		add(h.Path(run.Name()))
	}
	for dir := range h.stranded.Range {
		add(dir.(string))
	}
	return total
}

// create opens a run's folder, which only its account and the worker's may enter.
func (h *Held) create(runKey string, owner *Owner) (*os.Root, error) {
	if err := os.MkdirAll(h.Path(runKey), 0o700); err != nil {
		return nil, err
	}
	if owner != nil {
		if err := errors.Join(os.Chmod(h.Dir, 0o711), os.Lchown(h.Path(runKey), owner.UID, owner.GID)); err != nil {
			return nil, err
		}
	}
	return os.OpenRoot(h.Path(runKey))
}

// place is a name within a root.
type place struct {
	root *os.Root
	name string
}

func link(fromFolder int, from string, toFolder int, to string) error {
	return unix.Linkat(fromFolder, from, toFolder, to, 0)
}

// carry moves or links a file from one root into another, and replaces anything that is there.
func carry(how func(int, string, int, string) error, from, to place, owner *Owner) error {
	if err := owner.makeRoom(to.root, to.name); err != nil {
		return err
	}
	source, err := openFolder(from.root, filepath.Dir(from.name))
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := openFolder(to.root, filepath.Dir(to.name))
	if err != nil {
		return err
	}
	defer target.Close()
	if err := how(int(source.Fd()), filepath.Base(from.name), int(target.Fd()), filepath.Base(to.name)); err != nil {
		return fmt.Errorf("%.200q: %w", from.name, err)
	}
	return nil
}
