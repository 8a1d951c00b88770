package ingest

import (
	"context"
	"io"
	"io/fs"
	"strings"
	"unicode"

	"ringside/spec"
	"ringside/store"
)

const maxArtifactName = 1024

// Artifact stores a file that a node's allocation left in RINGSIDE_ARTIFACTS.
func (in *Ingest) Artifact(ctx context.Context, attemptID, node, name string, content io.Reader) error {
	return in.storeFile(ctx, attemptID, node, name, content, func(tx *store.Tx, from origin, file spec.Artifact) error {
		return tx.SaveArtifact(from.attempt.RunID, file, from.allocation.Place, nil)
	})
}

// origin is an allocation that may still send files. That outlasts its attempt, if its node was lost and has come back.
type origin struct {
	attempt    *store.Attempt
	allocation *store.Allocation
}

func (o origin) artifact(name string, blob spec.Blob) spec.Artifact {
	return spec.Artifact{Name: name, Size: blob.Size, Ref: blob.Ref, Node: o.allocation.Node, Attempt: o.attempt.Number}
}

func findOrigin(r store.Reader, attemptID, node string) (origin, error) {
	attempt, err := r.Attempt(attemptID)
	if err != nil {
		return origin{}, err
	}
	allocation, err := r.Allocation(attempt.ID, node)
	if err != nil {
		return origin{}, err
	}
	if allocation.State == store.AllocationDone {
		return origin{}, store.ErrAttemptEnded
	}
	return origin{attempt, allocation}, nil
}

func (in *Ingest) storeFile(ctx context.Context, attemptID, node, name string, content io.Reader, save func(*store.Tx, origin, spec.Artifact) error) error {
	if err := checkFileName(name); err != nil {
		return err
	}
	if _, err := store.Get(ctx, in.store, func(r store.Reader) (origin, error) { return findOrigin(r, attemptID, node) }); err != nil {
		return err
	}
	return in.store.PutBlobFor(ctx, content, func(tx *store.Tx, blob spec.Blob) error {
		from, err := findOrigin(tx.Reader, attemptID, node)
		if err != nil {
			return err
		}
		return save(tx, from, from.artifact(name, blob))
	})
}

func checkFileName(name string) error {
	if !fs.ValidPath(name) || name == "." || len(name) > maxArtifactName || strings.ContainsFunc(name, unicode.IsControl) {
		return spec.InvalidField("name", "%.80q must be a relative path of at most %d bytes of printable UTF-8", name, maxArtifactName)
	}
	return nil
}
