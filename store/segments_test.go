package store_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

func commitLogs(t *testing.T, s *store.Store, runID int64, attempt int, quota int64, pieces ...store.Piece) {
	t.Helper()
	packed, err := s.PackSegments(t.Context(), runID, attempt, pieces, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	if err := s.WriteOutput(t.Context(), runID, func(tx *store.Tx) error { return tx.AddLogs(packed, quota) }); err != nil {
		t.Fatal(err)
	}
}

func readLog(t *testing.T, s *store.Store, f store.LogFilter) (chunks []store.LogChunk) {
	t.Helper()
	for chunk, err := range s.Log(t.Context(), f) {
		if err != nil {
			t.Fatal(err)
		}
		chunks = append(chunks, chunk)
	}
	return chunks
}

func texts(chunks []store.LogChunk) (list []string) {
	for _, chunk := range chunks {
		list = append(list, string(chunk.Data))
	}
	return list
}

func TestAFilteredLogIsThatPartOfTheWholeLog(t *testing.T) {
	each(t, func(t *testing.T, s *store.Store) {
		run, random := addRun(t, s), rand.New(rand.NewPCG(3, 4))
		ranks, written := []int{0, 1, 255, 256, 700}, 0
		for commit := range int64(40) {
			var pieces []store.Piece
			for _, i := range random.Perm(len(ranks))[:1+random.IntN(len(ranks))] {
				written++
				pieces = append(pieces, store.Piece{Rank: ranks[i], Offset: commit * 10, Data: fmt.Append(nil, written)})
			}
			commitLogs(t, s, run.ID, 1+int(commit/25), store.DefaultRunLogQuota, pieces...)
		}
		whole := readLog(t, s, store.LogFilter{RunID: run.ID, Until: math.MaxInt64})
		if len(whole) != written {
			t.Fatalf("the log has %d chunks, want %d", len(whole), written)
		}
		for range 100 {
			f := store.LogFilter{RunID: run.ID, Attempt: random.IntN(3), After: random.Int64N(60), Until: 40 + random.Int64N(100)}
			if random.IntN(3) > 0 {
				f.Rank = &ranks[random.IntN(len(ranks))]
			}
			want := texts(slices.DeleteFunc(slices.Clone(whole), func(c store.LogChunk) bool {
				return c.Seq <= f.After || c.Seq > f.Until || f.Rank != nil && c.Rank != *f.Rank || f.Attempt != 0 && c.Attempt != f.Attempt
			}))
			if got := texts(readLog(t, s, f)); !slices.Equal(got, want) {
				t.Fatalf("%+v: the log is %v, want %v", f, got, want)
			}
			tail, _, err := s.LogTail(t.Context(), f, math.MaxInt)
			if err != nil || !slices.Equal(texts(tail), want) {
				t.Fatalf("%+v: the tail is %v, %v; want %v", f, texts(tail), err, want)
			}
		}
	})
}

func TestARunsQuotaKeepsTheHeadAndTheTailOverAllRanksAndAttempts(t *testing.T) {
	each(t, func(t *testing.T, s *store.Store) {
		const size, quota = 100, 800
		run := addRun(t, s)
		for i := range 20 {
			piece := store.Piece{Rank: i % 2, Offset: int64(i % 10 / 2 * size), Data: fmt.Appendf(nil, "%-*d", size, i)}
			commitLogs(t, s, run.ID, 1+i/10, quota, piece)
		}
		chunks := readLog(t, s, store.LogFilter{RunID: run.ID, Until: math.MaxInt64})
		kept := strings.Fields(strings.Join(texts(chunks), ""))
		if want := []string{"0", "1", "2", "3", "16", "17", "18", "19"}; !slices.Equal(kept, want) {
			t.Fatalf("kept %v, want %v", kept, want)
		}
		if got := chunks[4].Gap; got != wire.GapRunQuota {
			t.Errorf("the gap's reason is %q, want %q", got, wire.GapRunQuota)
		}
	})
}

func TestARanksQuotaDropsNothingOfAnotherRank(t *testing.T) {
	each(t, func(t *testing.T, s *store.Store) {
		run := addRun(t, s)
		for i, offset := range []int64{0, wire.LogHeadBytes, wire.LogHeadBytes + 10, wire.LogHeadBytes + wire.LogTailBytes + 5} {
			commitLogs(t, s, run.ID, 1, store.DefaultRunLogQuota,
				store.Piece{Rank: 0, Offset: offset, Data: fmt.Append(nil, "loud", i)},
				store.Piece{Rank: 1, Offset: int64(6 * i), Data: fmt.Append(nil, "quiet", i)})
		}
		loud := readLog(t, s, store.LogFilter{RunID: run.ID, Rank: new(0), Until: math.MaxInt64})
		if want := []string{"loud0", "loud2", "loud3"}; !slices.Equal(texts(loud), want) {
			t.Fatalf("the loud rank has %v, want %v", texts(loud), want)
		}
		if got := loud[1].Gap; got != wire.GapRankQuota {
			t.Errorf("the gap's reason is %q, want %q", got, wire.GapRankQuota)
		}
		if quiet := readLog(t, s, store.LogFilter{RunID: run.ID, Rank: new(1), Until: math.MaxInt64}); len(quiet) != 4 {
			t.Errorf("the quiet rank has %v, want 4 chunks", texts(quiet))
		}
	})
}

func TestACopyDoesNotReuseTheIDOfADeletedRun(t *testing.T) {
	each(t, func(t *testing.T, s *store.Store) {
		deleted := newRun("deleted")
		deleted.State = spec.Succeeded
		write(t, s, func(tx *store.Tx) error { return tx.AddRun(deleted) })
		if err := s.DeleteRun(t.Context(), deleted.ID, func(store.Reader, *store.Run) error { return nil }); err != nil {
			t.Fatal(err)
		}
		each(t, func(t *testing.T, target *store.Store) {
			if err := s.CopyTo(t.Context(), target); err != nil {
				t.Fatal(err)
			}
			if got := addRun(t, target).ID; got != deleted.ID+1 {
				t.Errorf("the copy's next run is %d, want %d", got, deleted.ID+1)
			}
		})
	})
}

func TestOnPostgresOneRunsOutputHoldsUpNeitherAnothersNorControl(t *testing.T) {
	t.Parallel()
	location := testdb.Postgres(t)
	first, second := open(t, location), open(t, location)
	slow, other := addRun(t, first), addRun(t, first)
	packed, err := first.PackSegments(t.Context(), slow.ID, 1, []store.Piece{{Data: []byte("slow")}}, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	err = first.WriteOutput(t.Context(), slow.ID, func(tx *store.Tx) error {
		if err := tx.AddLogs(packed, store.DefaultRunLogQuota); err != nil {
			return err
		}
		// These commit while this transaction is open. If they waited for it, PostgreSQL would end it as idle.
		for i, server := range []*store.Store{second, first} {
			if err := server.AppendLog(t.Context(), other.ID, 1, store.Piece{Offset: int64(i), Data: []byte("x")}); err != nil {
				return err
			}
			addRun(t, server)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if got := texts(readLog(t, second, store.LogFilter{RunID: other.ID, Until: 100})); len(got) != 2 {
		t.Errorf("the other run's log is %q, want two chunks", got)
	}
}
