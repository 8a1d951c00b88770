package ingest

import (
	"context"
	"io"
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// findSnapshotter finds an allocation whose snapshot may still be needed.
func findSnapshotter(r store.Reader, attemptID, node string) (origin, error) {
	from, err := findOrigin(r, attemptID, node)
	if err != nil {
		return origin{}, err
	}
	if from.attempt.EndedAt != nil || from.allocation.Kept {
		return origin{}, store.ErrAttemptEnded
	}
	return from, nil
}

// StageFile stores the bytes of a file for an allocation's next snapshot.
func (in *Ingest) StageFile(ctx context.Context, attemptID, node string, round int64, content io.Reader) (staged spec.Blob, err error) {
	if _, err := store.Get(ctx, in.store, func(r store.Reader) (origin, error) { return findSnapshotter(r, attemptID, node) }); err != nil {
		return spec.Blob{}, err
	}
	err = in.store.PutBlobFor(ctx, content, func(tx *store.Tx, blob spec.Blob) error {
		from, err := findSnapshotter(tx.Reader, attemptID, node)
		if err != nil {
			return err
		}
		staged = blob
		return tx.StageBlob(from.allocation, round, blob)
	})
	return staged, err
}

// SaveSnapshot replaces an allocation's snapshot. It leaves out the files whose names no artifact can have.
func (in *Ingest) SaveSnapshot(ctx context.Context, attemptID, node string, snapshot wire.Snapshot) error {
	if _, most := wire.KeepLimit(0, 1); len(snapshot.Files) > most {
		return spec.InvalidField("files", "a snapshot has at most %d files, and this one has %d", most, len(snapshot.Files))
	}
	files := slices.DeleteFunc(snapshot.Files, func(file wire.SnapshotFile) bool { return checkFileName(spec.WorkdirFolder+file.Name) != nil })
	return in.store.Write(ctx, func(tx *store.Tx) error {
		from, err := findSnapshotter(tx.Reader, attemptID, node)
		if err != nil {
			return err
		}
		return tx.SaveSnapshot(from.allocation, files)
	})
}

// KeepStaged is [Ingest.KeepFile] for a file whose bytes the allocation has sent for a snapshot.
func (in *Ingest) KeepStaged(ctx context.Context, attemptID, node string, file wire.SnapshotFile) error {
	name := spec.WorkdirFolder + file.Name
	if err := checkFileName(name); err != nil {
		return err
	}
	return in.store.Write(ctx, func(tx *store.Tx) error {
		from, err := findOrigin(tx.Reader, attemptID, node)
		if err != nil {
			return err
		}
		blob, err := tx.SnapshotBlob(from.allocation, file.Ref)
		if err != nil {
			return err
		}
		return saveKept(tx, from, from.artifact(name, blob), file.Folder, file.FileInfo)
	})
}
