package scheduler

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"ringside/spec"
	"ringside/store"
)

// ErrKeyReused is returned when an idempotency key comes back with another spec.
var ErrKeyReused = errors.New("use a new key for a new run")

const reasonSubmitted = "waiting to be placed"

// Submit queues a run for a user. If key is not empty and the user has submitted
// with it before, it returns that run instead. A fault in the spec is a [spec.Invalid].
func (s *Scheduler) Submit(ctx context.Context, user string, doc *spec.Document, key string) (described spec.Run, err error) {
	err = s.Store.Write(ctx, func(tx *store.Tx) error {
		run, err := submit(tx, user, doc, key)
		if err != nil {
			return err
		}
		described, err = tx.Describe(run)
		return err
	})
	return described, err
}

func submit(tx *store.Tx, user string, doc *spec.Document, key string) (*store.Run, error) {
	if err := checkInputs(tx.Reader, doc); err != nil {
		return nil, err
	}
	run := &store.Run{Name: doc.Spec.Name, Kind: doc.Spec.Kind, UserName: user, Priority: doc.Spec.Priority,
		State: spec.Queued, Reason: reasonSubmitted, Spec: doc.Spec}
	if key != "" {
		earlier, err := tx.RunByRequestKey(user, key)
		switch {
		case errors.Is(err, store.ErrNotFound):
			run.RequestKey = &key
		case err != nil:
			return nil, err
		case !sameSpec(earlier.Spec, doc.Spec):
			return nil, fmt.Errorf("that Idempotency-Key made run %d, whose spec differs; %w", earlier.ID, ErrKeyReused)
		default:
			return earlier, nil
		}
	}
	return run, tx.AddRun(run)
}

func sameSpec(a, b spec.Spec) bool {
	encodedA, errA := json.Marshal(a)
	encodedB, errB := json.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(encodedA, encodedB)
}

// checkInputs makes sure that the nodes will be able to get every file that the spec names.
func checkInputs(r store.Reader, doc *spec.Document) error {
	for _, in := range doc.Spec.Inputs() {
		if in.Path.IsRelative() {
			return doc.Errorf(in.Field, "%q is a relative path, which the server cannot read; upload the file with POST /api/v1/blobs "+
				"and give its ref, or give an absolute path on the nodes", *in.Path)
		}
		if !in.Path.IsBlob() {
			continue
		}
		_, err := r.Blob(string(*in.Path))
		if errors.Is(err, store.ErrNotFound) {
			return doc.Errorf(in.Field, "names a blob that this server does not have; upload the file with POST /api/v1/blobs")
		}
		if err != nil {
			return err
		}
	}
	return nil
}
