// Package keep makes sure that no file that a run wrote is lost. It finds what an attempt made or
// changed in its folders, uploads that, holds the rest on the node, and restores it all for the next attempt.
// While ranks run, it sends snapshots of their finished files, in case the node dies.
//
// Ranks may have another account than the worker, so their folders are only ever reached through an [os.Root].
package keep

import (
	"bufio"
	"encoding/gob"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Plan has everything needed to save an allocation's files. It is on disk, since the server may have forgotten the allocation by then.
type Plan struct {
	AttemptID string
	Attempt   int
	RunKey    string
	// Owner is nil if the ranks have the worker's account.
	Owner *Owner
	// Artifacts is the path of RINGSIDE_ARTIFACTS.
	Artifacts string
	Folders   []Folder
	// Patterns is the spec's keep.
	Patterns []string
	// MaxBytes and MaxFiles bound what is uploaded of all the folders.
	MaxBytes int64
	MaxFiles int
}

// Owner is the account of a run's ranks.
type Owner struct{ UID, GID int }

// Folder is one work folder.
type Folder struct {
	Path string
	// Number identifies it to the server, and HeldAs is its name among the run's held files.
	Number int
	HeldAs string
	// Before has every file that the ranks found there.
	Before map[string]Stamp
	// Downloaded and Linked name the files that earlier attempts left, on the server and on this node.
	Downloaded, Linked []string
}

// Stamp changes when a file does.
type Stamp struct {
	Size, Modified int64
	Inode          uint64
	Executable     bool
}

func stampOf(info fs.FileInfo) Stamp {
	return Stamp{Size: info.Size(), Modified: info.ModTime().UnixNano(), Inode: info.Sys().(*syscall.Stat_t).Ino, Executable: isExecutable(info)}
}

func isExecutable(info fs.FileInfo) bool { return info.Mode().IsRegular() && info.Mode()&0o100 != 0 }

func isLink(info fs.FileInfo) bool { return info.Mode().Type() == fs.ModeSymlink }

// Write stores the plan. It is a gob, because a file's name need not be UTF-8.
func (p *Plan) Write(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(gob.NewEncoder(file).Encode(p), file.Close())
}

// ReadPlan reads what [Plan.Write] stored.
func ReadPlan(path string) (*Plan, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var plan Plan
	if err := gob.NewDecoder(bufio.NewReader(file)).Decode(&plan); err != nil {
		return nil, err
	}
	return &plan, nil
}

// own gives a file or a folder to the ranks' account.
func (o *Owner) own(root *os.Root, name string) error {
	if o == nil {
		return nil
	}
	return root.Lchown(name, o.UID, o.GID)
}

// makeRoom makes a file's folders, and deletes whatever is in its way.
func (o *Owner) makeRoom(root *os.Root, name string) error {
	if err := o.makeFolder(root, filepath.Dir(name)); err != nil {
		return err
	}
	return root.RemoveAll(name)
}

func (o *Owner) makeFolder(root *os.Root, name string) error {
	if name == "." {
		return nil
	}
	if err := o.makeFolder(root, filepath.Dir(name)); err != nil {
		return err
	}
	if info, err := root.Lstat(name); err == nil && info.IsDir() {
		return nil
	}
	if err := root.RemoveAll(name); err != nil {
		return err
	}
	if err := root.Mkdir(name, 0o755); err != nil {
		return err
	}
	return o.own(root, name)
}
