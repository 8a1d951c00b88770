package store

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/spec"
)

// cutShort ends its context at one of the times that it is asked about it.
type cutShort struct {
	context.Context
	cancel context.CancelFunc
	left   atomic.Int32
}

func (c *cutShort) Done() <-chan struct{} {
	if c.left.Add(-1) < 0 {
		c.cancel()
	}
	return c.Context.Done()
}

func TestADeletionThatIsCutShortLeavesTheWholeRunOrNone(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		s := openAt(t, location)
		const chunks = 600
		halfway := 0
		for cut := range int32(8) {
			run := &Run{Kind: spec.KindCommand, State: spec.Succeeded}
			must(t, s.Write(t.Context(), func(tx *Tx) error {
				if err := tx.AddRun(run); err != nil {
					return err
				}
				for i := range int64(chunks) {
					if err := tx.db.Create(&LogChunk{RunID: run.ID, Seq: 2 + i, Attempt: 1, FirstByte: i, Data: []byte("\n")}).Error; err != nil {
						return err
					}
				}
				return nil
			}))
			before := countRows(t, s, "log_chunks")
			ctx := &cutShort{}
			ctx.Context, ctx.cancel = context.WithCancel(t.Context())
			ctx.left.Store(cut)
			_ = s.DeleteRun(ctx, run.ID, allowAny)
			must(t, s.Write(t.Context(), func(*Tx) error { return nil })) // after any write that it left behind

			_, err := s.reader(t.Context()).Run(run.ID)
			gone := before - countRows(t, s, "log_chunks")
			if err == nil && gone > 0 {
				t.Fatalf("cut at %d, the run is there without %d chunks of its log", cut, gone)
			}
			if err != nil && gone < chunks {
				halfway++
			}
			if err == nil {
				must(t, s.DeleteRun(t.Context(), run.ID, allowAny))
			}
			must(t, s.Tidy(t.Context()))
			if left := countRows(t, s, "log_chunks") + countRows(t, s, "runs"); left > 0 {
				t.Fatalf("cut at %d, %d rows are never deleted", cut, left)
			}
		}
		if halfway == 0 {
			t.Error("no deletion was cut short")
		}
	})
}

func TestRotatingACheckpointSparesAnIdenticalUpload(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		s := openAt(t, location)
		run := &Run{Kind: spec.KindTrain, State: spec.Running}
		must(t, s.Write(t.Context(), func(tx *Tx) error { return tx.AddRun(run) }))
		publish := func(content string) (ref string) {
			must(t, s.PutBlobFor(t.Context(), strings.NewReader(content), func(tx *Tx, b spec.Blob) error {
				ref = b.Ref
				return tx.PublishCheckpoint(&Attempt{RunID: run.ID}, 1, []StagedFile{{Name: "weights", Ref: b.Ref}})
			}))
			return ref
		}
		rotated := publish("first")
		uploaded := publish("second")
		_, err := s.PutBlob(t.Context(), strings.NewReader("second"))
		must(t, err)
		publish("third")
		if _, err := s.reader(t.Context()).Blob(uploaded); err != nil {
			t.Errorf("the upload is gone: %v", err)
		}
		if _, err := s.reader(t.Context()).Blob(rotated); !errors.Is(err, ErrNotFound) {
			t.Errorf("a checkpoint that nobody wants is kept: %v", err)
		}
	})
}

func TestAnAbandonedReadEnds(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		s := openAt(t, location)
		ctx, abandon := context.WithCancel(Browsing(t.Context()))
		ended := make(chan error, 1)
		go func() {
			ended <- s.View(ctx, func(r Reader) error {
				time.AfterFunc(20*time.Millisecond, abandon)
				var count int
				return r.db.Raw("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n").Scan(&count).Error
			})
		}()
		select {
		case err := <-ended:
			if err == nil {
				t.Error("an endless read succeeded")
			}
		case <-time.After(testenv.Patience):
			t.Fatal("the read goes on")
		}
	})
}
