package server

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"ringside/store"
)

const backupPattern = "backup-in-progress-*"

// Backup writes the whole database, as of one moment, as a SQLite file. With withObjects, that also
// holds what is in the object store.
func (s *Server) Backup(ctx context.Context, w io.Writer, withObjects bool) error {
	dir, err := os.MkdirTemp(s.config.DataDir, backupPattern)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "ringside.db")
	backup, err := store.Open(ctx, path)
	if err != nil {
		return err
	}
	copyTo := s.Store.CopyTo
	if withObjects {
		copyTo = s.Store.CopyWithObjectsTo
	}
	if err := errors.Join(copyTo(ctx, backup), backup.Close()); err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}
