package store

import (
	"errors"
	"strings"
	"testing"

	"ringside/internal/testenv/testdb"
	"ringside/spec"
)

func TestAStageKeepsItsUploadsUntilItsRunsDo(t *testing.T) {
	t.Parallel()
	s := openAt(t, testdb.SQLite(t))
	upload, err := s.PutBlob(t.Context(), strings.NewReader("code"))
	if err != nil {
		t.Fatal(err)
	}
	wantKeptAfter := func(when string, change func(*Tx) error) {
		t.Helper()
		err := errors.Join(s.Write(t.Context(), change), s.engine.write.Exec("UPDATE blobs SET used_at = 1").Error, s.Tidy(t.Context()))
		if err != nil {
			t.Fatalf("%s: %v", when, err)
		}
		if _, err := s.reader(t.Context()).Blob(upload.Ref); err != nil {
			t.Fatalf("%s: %v", when, err)
		}
	}
	stage := &Stage{ID: 1, Size: 1, Unstored: 1, Gated: 1, Unfinished: 1, Template: &spec.Spec{Workdir: spec.Path(upload.Ref)}}
	wantKeptAfter("before its run is stored", func(tx *Tx) error { return tx.AddStage(stage, nil) })
	wantKeptAfter("once it is deleted", func(tx *Tx) error {
		return errors.Join(tx.AddStageRuns(stage, []*Run{{ID: 1, Spec: *stage.Template}}, false), tx.CountInStage(stage, 1, 1))
	})
}
