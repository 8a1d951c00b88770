package ingest

import (
	"context"
	"io"
	"slices"

	"ringside/spec"
	"ringside/store"
)

// StageCheckpoint stores one file of a step's checkpoint, which counts only once the step is published.
func (in *Ingest) StageCheckpoint(ctx context.Context, attemptID string, step int64, name string, content io.Reader) error {
	if err := checkFileName(name); err != nil {
		return err
	}
	if _, err := store.Get(ctx, in.store, func(r store.Reader) (*store.Attempt, error) { return r.LiveAttempt(attemptID) }); err != nil {
		return err
	}
	return in.store.PutBlobFor(ctx, content, func(tx *store.Tx, blob spec.Blob) error {
		if _, err := tx.LiveAttempt(attemptID); err != nil {
			return err
		}
		return tx.StageFile(store.StagedFile{AttemptID: attemptID, Step: step, Name: name, Ref: blob.Ref, Size: blob.Size})
	})
}

// PublishCheckpoint makes a step's files, of which there must be count, the run's checkpoint.
func (in *Ingest) PublishCheckpoint(ctx context.Context, attemptID string, step int64, count int) error {
	return in.store.Write(ctx, func(tx *store.Tx) error {
		attempt, err := tx.LiveAttempt(attemptID)
		if err != nil {
			return err
		}
		files, err := tx.StagedFiles(attemptID, step)
		if err != nil {
			return err
		}
		files = slices.DeleteFunc(files, func(f store.StagedFile) bool { return f.Step != step })
		if len(files) != count {
			return spec.InvalidField("files", "is %d, but step %d has %d", count, step, len(files))
		}
		return tx.PublishCheckpoint(attempt, step, files)
	})
}

// Checkpoint lists the checkpoint of an attempt's run or, if that has none, that of the run other.
func Checkpoint(r store.Reader, attemptID, other string) ([]spec.Artifact, error) {
	attempt, err := r.LiveAttempt(attemptID)
	if err != nil {
		return nil, err
	}
	files, err := r.Checkpoint(attempt.RunID)
	if err != nil {
		return nil, err
	}
	if len(files) > 0 || other == "" {
		return files, nil
	}
	id, err := store.ParseRunID(other)
	if err != nil {
		return nil, err
	}
	if _, err := r.Run(id); err != nil {
		return nil, err
	}
	return r.Checkpoint(id)
}
