package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func open(t *testing.T, location string) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), location)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func each(t *testing.T, test func(*testing.T, *store.Store)) {
	testdb.Each(t, func(t *testing.T, location string) { test(t, open(t, location)) })
}

func write(t *testing.T, s *store.Store, apply func(*store.Tx) error) {
	t.Helper()
	if err := s.Write(t.Context(), apply); err != nil {
		t.Fatal(err)
	}
}

func read[T any](t *testing.T, s *store.Store, get func(store.Reader) (T, error)) T {
	t.Helper()
	value, err := store.Get(t.Context(), s, get)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func newRun(name string) *store.Run {
	return &store.Run{Name: name, Kind: spec.KindCommand, State: spec.Queued, Spec: spec.Spec{Kind: spec.KindCommand, Nodes: 1, RanksPerNode: 2}}
}

func addRun(t *testing.T, s *store.Store) *store.Run {
	t.Helper()
	run := newRun("a run")
	write(t, s, func(tx *store.Tx) error { return tx.AddRun(run) })
	return run
}

func TestWhatIsStoredOutlivesTheStore(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		s := open(t, location)
		run := addRun(t, s)
		run.Reason = "bytes \x00\xff that no text column takes"
		run.Cause = &spec.Cause{Code: "exit", Evidence: "\x00"}
		write(t, s, func(tx *store.Tx) error { return tx.SaveRun(run) })
		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
		got := read(t, open(t, location), func(r store.Reader) (*store.Run, error) { return r.Run(run.ID) })
		if !strings.HasSuffix(got.Reason, "that no text column takes") || got.Cause.Evidence != "\x00" || got.Spec.RanksPerNode != 2 {
			t.Errorf("read %+v", got)
		}
	})
}

func TestAFailedWriteLeavesNothingAndSparesThoseBesideIt(t *testing.T) {
	each(t, func(t *testing.T, s *store.Store) {
		var writers sync.WaitGroup
		for i := range 90 {
			writers.Go(func() {
				err := s.Write(t.Context(), func(tx *store.Tx) error {
					run := newRun(fmt.Sprint(i % 3))
					if err := tx.AddRun(run); err != nil || i%3 == 0 {
						return err
					}
					if i%3 == 1 {
						panic("a bug")
					}
					return tx.AddRun(run) // which the database itself refuses
				})
				if (err == nil) != (i%3 == 0) {
					t.Errorf("write %d: %v", i, err)
				}
			})
		}
		writers.Wait()
		runs := read(t, s, func(r store.Reader) ([]store.Run, error) { return r.Runs(store.RunFilter{}) })
		page, err := s.Frames(store.ClusterStream, store.FrameFilter{}).Read(t.Context(), 0)
		if err != nil {
			t.Fatal(err)
		}
		if len(runs) != 30 || len(page.Frames) != 30 || page.Cursor != 30 {
			t.Errorf("%d runs, and %d frames up to %d; want 30 of each", len(runs), len(page.Frames), page.Cursor)
		}
	})
}

func TestASlotCannotBeGivenTwice(t *testing.T) {
	each(t, func(t *testing.T, s *store.Store) {
		write(t, s, func(tx *store.Tx) error { return tx.SaveNode(&store.Node{Name: "n", Slots: 2}) })
		take := func(id string) error {
			run := addRun(t, s)
			return s.Write(t.Context(), func(tx *store.Tx) error {
				return tx.AddAttempt(&store.Attempt{ID: id, RunID: run.ID, Number: 1},
					[]store.Allocation{{AttemptID: id, Node: "n", Slots: []int{1}, State: store.AllocationActive}}, nil)
			})
		}
		if err := take("a"); err != nil {
			t.Fatalf("taking a free slot: %v", err)
		}
		if err := take("b"); err == nil {
			t.Fatal("the slot was given a second time")
		}
		write(t, s, func(tx *store.Tx) error {
			return tx.SetAllocationState(store.Allocation{AttemptID: "a", Node: "n"}, store.AllocationDone)
		})
		if err := take("b"); err != nil {
			t.Errorf("once the slot was free: %v", err)
		}
	})
}

func TestABlobIsStoredOnceAndReadInParts(t *testing.T) {
	each(t, func(t *testing.T, s *store.Store) {
		content := make([]byte, 2<<20+17)
		_, _ = rand.NewChaCha8([32]byte{}).Read(content)
		broken := errors.New("broken off")
		if _, err := s.PutBlob(t.Context(), io.MultiReader(bytes.NewReader(content), iotest.ErrReader(broken))); !errors.Is(err, broken) {
			t.Errorf("a broken upload gave %v", err)
		}
		for _, content := range [][]byte{content, content, {}} {
			blob, err := s.PutBlob(t.Context(), bytes.NewReader(content))
			if err != nil {
				t.Fatal(err)
			}
			reader, err := s.OpenBlob(t.Context(), blob.Ref)
			if err != nil {
				t.Fatal(err)
			}
			from := int64(len(content) / 3)
			if got, err := io.ReadAll(io.NewSectionReader(reader, from, blob.Size-from)); err != nil || !bytes.Equal(got, content[from:]) {
				t.Errorf("read %d of %d bytes: %v", len(got), len(content), err)
			}
		}
	})
}

func TestChangesNameEachNodeOnceAndStartAfreshAfterARemoval(t *testing.T) {
	each(t, func(t *testing.T, s *store.Store) {
		cursor := store.NoCursor
		after := func(want string, nodes ...string) {
			t.Helper()
			for _, name := range nodes {
				write(t, s, func(tx *store.Tx) error { return tx.SaveNode(&store.Node{Name: name, LostReason: "gone"}) })
			}
			changes := read(t, s, func(r store.Reader) (store.Changes, error) { return r.Changes(cursor) })
			got := fmt.Sprint(changes.Afresh, changes.Runs)
			for _, node := range changes.Nodes {
				got += " " + node.Name
			}
			cursor = changes.Cursor
			if got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
		after("true [] a", "a")
		addRun(t, s)
		after("false [1] b c", "c", "b", "c")
		after("false []")
		write(t, s, func(tx *store.Tx) error { return tx.DeleteNode("b") })
		after("true [] a c")
	})
}

// replay reads a stream from a cursor to its end.
func replay(t *testing.T, s *store.Store, stream, after int64, filter store.FrameFilter) []spec.Frame {
	t.Helper()
	var frames []spec.Frame
	reader := s.Frames(stream, filter)
	for {
		page, err := reader.Read(t.Context(), after)
		if err != nil {
			t.Fatal(err)
		}
		frames = append(frames, page.Frames...)
		if !page.More {
			return frames
		}
		after = page.Cursor
	}
}
