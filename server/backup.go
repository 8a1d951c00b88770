package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"ringside/store"
)

const backupPattern = "backup-in-progress-*"

// ErrDataFolder is why a backup fails that has nowhere to go.
var ErrDataFolder = errors.New("the server cannot write in its data folder")

// Backup is a finished copy of the database, as a SQLite file in the data folder.
type Backup struct {
	Size int64
	file *os.File
	dir  string
}

func (b *Backup) Read(p []byte) (int, error) { return b.file.Read(p) }

// Close deletes the copy.
func (b *Backup) Close() error { return errors.Join(b.file.Close(), os.RemoveAll(b.dir)) }

// Backup copies the whole database as of one moment. With withObjects, the copy also holds what is in the object store.
func (s *Server) Backup(ctx context.Context, withObjects bool) (*Backup, error) {
	dir, err := os.MkdirTemp(s.config.DataDir, backupPattern)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDataFolder, err)
	}
	backup, err := s.backupIn(ctx, dir, withObjects)
	if err != nil {
		_ = os.RemoveAll(dir) // otherwise the next start does
		return nil, err
	}
	return backup, nil
}

func (s *Server) backupIn(ctx context.Context, dir string, withObjects bool) (*Backup, error) {
	path := filepath.Join(dir, "ringside.db")
	target, err := store.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	copyTo := s.Store.CopyTo
	if withObjects {
		copyTo = s.Store.CopyWithObjectsTo
	}
	if err := errors.Join(copyTo(ctx, target), target.Close()); err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &Backup{Size: info.Size(), file: file, dir: dir}, nil
}

// removeUnfinishedBackups deletes those that a crash cut short.
func removeUnfinishedBackups(dataDir string) {
	left, _ := fs.Glob(os.DirFS(dataDir), backupPattern) // The folder's own name must not be read as a pattern.
	for _, name := range left {
		_ = os.RemoveAll(filepath.Join(dataDir, name)) // otherwise the next start does
	}
}
