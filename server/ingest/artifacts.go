package ingest

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"unicode"

	"ringside/spec"
	"ringside/store"
)

const maxArtifactName = 1024

// Artifact stores a file that a node's share left. If another node has left
// other content under the same name, this one is kept as NODE/NAME.
func (in *Ingest) Artifact(ctx context.Context, attemptID, node, name string, content io.Reader) error {
	if err := checkFileName(name); err != nil {
		return err
	}
	ownAttempt := func(r store.Reader) (*store.Attempt, error) {
		attempt, err := r.LiveAttempt(attemptID)
		if err == nil {
			_, err = r.Share(attempt.ID, node)
		}
		return attempt, err
	}
	if _, err := store.Get(ctx, in.store, ownAttempt); err != nil {
		return err
	}
	blob, err := in.store.PutBlob(ctx, content)
	if err != nil {
		return err
	}
	return in.store.Write(ctx, func(tx *store.Tx) error {
		attempt, err := ownAttempt(tx.Reader)
		if err != nil {
			return err
		}
		artifact := spec.Artifact{Name: name, Size: blob.Size, Ref: blob.Ref, Node: node, Attempt: attempt.Number}
		other, err := tx.Artifact(attempt.RunID, name)
		switch {
		case errors.Is(err, store.ErrNotFound):
		case err != nil || other.Ref == blob.Ref:
			return err
		case other.Attempt == attempt.Number && other.Node != node:
			artifact.Name = node + "/" + name
		}
		return tx.SaveArtifact(attempt.RunID, artifact)
	})
}

func checkFileName(name string) error {
	if !fs.ValidPath(name) || name == "." || len(name) > maxArtifactName || strings.ContainsFunc(name, unicode.IsControl) {
		return spec.InvalidField("name", "%.80q must be a relative path of at most %d bytes of printable UTF-8", name, maxArtifactName)
	}
	return nil
}
