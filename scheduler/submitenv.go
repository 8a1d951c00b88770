package scheduler

import (
	"errors"

	"ringside/spec"
	"ringside/store"
)

// findSubmitEnv returns the sealed environment that a document's submit_env stands for, if it has one.
// A spec that is submitted again gets that of its first job, if its user is the same.
func findSubmitEnv(r store.Reader, user string, doc *spec.Document) ([]byte, error) {
	if doc.Spec.SubmitEnv == "" || doc.SealedEnv != nil {
		return doc.SealedEnv, nil
	}
	earlier, err := r.SubmitEnv(user, doc.Spec.SubmitEnv)
	if errors.Is(err, store.ErrNotFound) {
		return nil, doc.Errorf("submit_env", "is the environment of another user's job, or of one that was deleted; "+
			"remove it to run with the workers' environment, or submit the script with `ringside sbatch`")
	}
	if err != nil {
		return nil, err
	}
	return earlier.Sealed, nil
}

// keepSubmitEnv stores a copy of a document's environment for its runs.
func keepSubmitEnv(tx *store.Tx, user string, doc *spec.Document, firstRun int64) error {
	ref := doc.Spec.SubmitEnv
	if ref == "" {
		return nil
	}
	sealed, err := findSubmitEnv(tx.Reader, user, doc)
	if err != nil {
		return err
	}
	return tx.AddSubmitEnv(&store.SubmitEnv{FirstRun: firstRun, LastRun: firstRun + int64(doc.Spec.Runs()) - 1, UserName: user, Ref: ref, Sealed: sealed})
}
