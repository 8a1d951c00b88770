package ingest

import (
	"context"
	"io"
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// KeepFile stores a file of one of an allocation's work folders.
func (in *Ingest) KeepFile(ctx context.Context, attemptID, node string, folder int, name string, info wire.FileInfo, content io.Reader) error {
	return in.storeFile(ctx, attemptID, node, spec.WorkdirFolder+name, content, func(tx *store.Tx, from origin, file spec.Artifact) error {
		return saveKept(tx, from, file, folder, info)
	})
}

func saveKept(tx *store.Tx, from origin, file spec.Artifact, folder int, info wire.FileInfo) error {
	run, err := tx.Run(from.attempt.RunID)
	if err != nil {
		return err
	}
	return tx.SaveArtifact(run.ID, file, folder, &store.Kept{FileInfo: info, PerRank: run.Spec.HasFolderPerRank()})
}

// EndKeeping passes an allocation's kept files on to later attempts. It refuses if the run has started again without them.
func (in *Ingest) EndKeeping(ctx context.Context, attemptID, node string, end wire.KeptEnd) error {
	return in.store.Write(ctx, func(tx *store.Tx) error {
		from, err := findOrigin(tx.Reader, attemptID, node)
		if err != nil {
			return err
		}
		late, err := tx.HasAttempt(from.attempt.RunID, from.attempt.Number+1)
		if err != nil {
			return err
		}
		if late {
			return store.ErrAttemptEnded
		}
		for folder, files := range end.Held {
			files = slices.DeleteFunc(files, func(file wire.KeptFile) bool { return checkFileName(spec.WorkdirFolder+file.Name) != nil })
			if err := tx.SaveHeldVersions(from.attempt, from.allocation, folder, files); err != nil {
				return err
			}
		}
		// If the attempt ended without this node, the node's files replace only its snapshot.
		if from.attempt.EndedAt != nil {
			if err := tx.DropSnapshot(from.attempt, node); err != nil {
				return err
			}
			return tx.SetAllocationKept(from.allocation)
		}
		for folder, names := range end.Replaced {
			if err := tx.MarkReplaced(from.attempt, folder, names); err != nil {
				return err
			}
		}
		return tx.SetAllocationKept(from.allocation)
	})
}

// Overlay lists what is laid over one of an allocation's work folders.
func Overlay(r store.Reader, attemptID, node string, folder int) (wire.Overlay, error) {
	to, err := findOrigin(r, attemptID, node)
	if err != nil {
		return wire.Overlay{}, err
	}
	files, err := r.Overlay(to.attempt, to.allocation, folder)
	return wire.Overlay{Files: files}, err
}
