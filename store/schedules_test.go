package store

import (
	"errors"
	"strings"
	"testing"

	"ringside/internal/testenv/testdb"
	"ringside/spec"
)

func TestAScheduleKeepsItsUploadsUntilItIsRemoved(t *testing.T) {
	t.Parallel()
	s := openAt(t, testdb.SQLite(t))
	upload, err := s.PutBlob(t.Context(), strings.NewReader("code"))
	must(t, err)
	readAfter := func(change func(*Tx) error) error {
		must(t, s.Write(t.Context(), change))
		must(t, s.engine.write.Exec("UPDATE blobs SET used_at = 1").Error)
		must(t, s.Tidy(t.Context()))
		_, err := s.reader(t.Context()).Blob(upload.Ref)
		return err
	}
	schedule := &Schedule{Name: "nightly"}
	if err := readAfter(func(tx *Tx) error {
		return tx.AddSchedule(schedule, nil, []*spec.Spec{{Workdir: spec.Path(upload.Ref)}})
	}); err != nil {
		t.Fatalf("while the schedule exists: %v", err)
	}
	if err := readAfter(func(tx *Tx) error { return tx.DeleteSchedule(schedule.ID) }); !errors.Is(err, ErrNotFound) {
		t.Errorf("after its removal, reading the upload gave %v, want that it is gone", err)
	}
}
