package store_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ringside/formats/ranklog"
	"ringside/spec"
	"ringside/store"
)

// interleave stores each text as a rank's output, in pieces of up to maxBytes that take turns at random.
func interleave(t *testing.T, s *store.Store, maxBytes int, texts ...string) store.LogFilter {
	t.Helper()
	run := addRun(t, s)
	random := rand.New(rand.NewPCG(3, 4))
	offsets := make([]int, len(texts))
	var pieces []store.Piece
	for left := len(strings.Join(texts, "")); left > 0; {
		rank := random.IntN(len(texts))
		rest := texts[rank][offsets[rank]:]
		if rest == "" {
			continue
		}
		piece := rest[:min(1+random.IntN(maxBytes), len(rest))]
		pieces = append(pieces, store.Piece{Rank: rank, Offset: int64(offsets[rank]), Data: []byte(piece)})
		offsets[rank] += len(piece)
		left -= len(piece)
	}
	for commit := range slices.Chunk(pieces, 1+len(pieces)/10) {
		commitLogs(t, s, run.ID, 1, store.DefaultRunLogQuota, commit...)
	}
	until := read(t, s, func(r store.Reader) (int64, error) { return r.Cursor(run.ID) })
	return store.LogFilter{RunID: run.ID, Attempt: 1, Until: until}
}

// labelled is count lines that two world ranks, first and the next, write in turn.
func labelled(first, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "[rank%d]: line %d\n", first+i%2, i)
	}
	return text.String()
}

func linesWith(text, prefix string) []string {
	return slices.DeleteFunc(slices.Collect(strings.Lines(text)), func(line string) bool { return !strings.HasPrefix(line, prefix) })
}

func readText(t *testing.T, s *store.Store, q store.LogQuery) string {
	t.Helper()
	var text strings.Builder
	prefixed := ranklog.NewWriter(&text, ranklog.Prefix)
	prefixed.StartMidway()
	for chunk, err := range s.ReadLog(t.Context(), q) {
		if err != nil {
			t.Fatal(err)
		}
		if q.Rank != nil || q.WorldRank != nil {
			text.Write(chunk.Data)
			continue
		}
		_ = prefixed.Write(chunk.Verbatim()) // a strings.Builder does not fail
	}
	_ = prefixed.Flush()
	return text.String()
}

func TestATailIsTheLastLinesOfTheWholeText(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, s *store.Store) {
		closed := interleave(t, s, 40, labelled(0, 30), labelled(2, 30), labelled(4, 30))
		open := interleave(t, s, 40, labelled(2, 30)+"[rank3]: no newline")
		// So many chunks that a world rank's tail does not read them all.
		long := interleave(t, s, 12, labelled(2, 420))
		ofRank := func(f store.LogFilter, rank int) store.LogQuery {
			f.Rank = &rank
			return store.LogQuery{LogFilter: f}
		}
		for name, q := range map[string]store.LogQuery{
			"all ranks":                  {LogFilter: closed},
			"one rank":                   ofRank(closed, 1),
			"a world rank":               {LogFilter: closed, WorldRank: new(3)},
			"an open line":               ofRank(open, 0),
			"a world rank's open line":   {LogFilter: open, WorldRank: new(3)},
			"a world rank of a long log": {LogFilter: long, WorldRank: new(3)},
		} {
			lines := slices.Collect(strings.Lines(readText(t, s, q)))
			if len(lines) < 15 {
				t.Fatalf("%s: the whole text has only %d lines", name, len(lines))
			}
			for _, tail := range []int{0, 1, 2, 7, 14, len(lines) / 2, len(lines) - 1, len(lines), 1000} {
				q.Tail = &tail
				want := strings.Join(lines[max(len(lines)-tail, 0):], "")
				if got := readText(t, s, q); got != want {
					t.Errorf("%s, last %d lines: got %q, want %q", name, tail, got, want)
				}
			}
		}
	})
}

func TestAFilteredFollowerGetsItsFramesOnceFromAnyCursor(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, s *store.Store) {
		log := interleave(t, s, 9, labelled(0, 8), labelled(2, 8))
		logOnly := []spec.FrameType{spec.FrameLog}
		for want, filter := range map[string]store.FrameFilter{
			labelled(2, 8): {Types: logOnly, Rank: new(1)},
			strings.Join(linesWith(labelled(2, 8), "[rank3]"), ""): {Types: logOnly, WorldRank: new(3)},
			"": {Types: logOnly, Attempt: 2},
		} {
			frames := replay(t, s, log.RunID, 0, filter)
			var got string
			for _, frame := range frames {
				var chunk spec.LogChunk
				if err := json.Unmarshal(frame.Data, &chunk); err != nil {
					t.Fatal(err)
				}
				got += chunk.Text
			}
			if got != want {
				t.Errorf("got %q, want %q", got, want)
			}
			for after := range log.Until {
				if len(frames) > 0 && frames[0].Cursor == store.FormatID(after) {
					frames = frames[1:]
				}
				wantFrames(t, replay(t, s, log.RunID, after, filter), frames)
			}
		}
	})
}

func TestAFollowerOfOneRankSkipsTheOthersInFewReads(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, s *store.Store) {
		log := interleave(t, s, 1, "a", strings.Repeat("b", 2000))
		reader := s.Frames(log.RunID, store.FrameFilter{Types: []spec.FrameType{spec.FrameLog}, Rank: new(0)})
		var page store.Page
		for range 3 {
			var err error
			page, err = reader.Read(t.Context(), page.Cursor)
			if err != nil {
				t.Fatal(err)
			}
		}
		if page.Cursor != log.Until {
			t.Errorf("three reads came to %d, want %d", page.Cursor, log.Until)
		}
	})
}

func TestALineAfterAGapIsNotGivenToAWorldRank(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, s *store.Store) {
		run := addRun(t, s)
		commitLogs(t, s, run.ID, 1, store.DefaultRunLogQuota,
			store.Piece{Data: []byte("3: a\n")},
			store.Piece{Offset: 7, Data: []byte("3: of 13\n3: b\n"), Gap: "for a reason"})
		got := readText(t, s, store.LogQuery{LogFilter: store.LogFilter{RunID: run.ID, Attempt: 1, Until: 3}, WorldRank: new(3)})
		if want := "3: a\n\n[ringside: 2 bytes of rank 0's output dropped here, for a reason]\n3: b\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestALongSearchReportsProgressAndStopsWithItsContext(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, s *store.Store) {
		text := "needle\n" + strings.Repeat(strings.Repeat("x", 1023)+"\n", 3500)
		log := interleave(t, s, 1<<16, text)
		var reports []spec.LogSearch
		search := store.LineSearch{Text: "needle", Limit: 5, Report: func(progress spec.LogSearch) error {
			reports = append(reports, progress)
			return nil
		}}
		if _, err := s.SearchLog(t.Context(), log, search); err != nil {
			t.Fatal(err)
		}
		if len(reports) != 4 {
			t.Fatalf("got %d reports, want 3 and the result", len(reports))
		}
		if first := reports[0]; first.Done || first.Fraction < 0.1 || first.Fraction > 0.5 || first.Found == nil || len(first.Found.Lines) != 1 {
			t.Errorf("the first report is %+v, want the match, at about 0.3", first)
		}
		if reports[1].Found != nil {
			t.Error("the second report repeats the match")
		}
		if last := reports[3]; !last.Done || last.SearchedBytes != int64(len(text)) || len(last.Found.Lines) != 1 {
			t.Errorf("the last report is %+v, want the match, after %d bytes", last, len(text))
		}

		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		calls := 0
		search.Report = func(spec.LogSearch) error {
			calls++
			stop()
			return nil
		}
		if _, err := s.SearchLog(ctx, log, search); !errors.Is(err, context.Canceled) || calls != 1 {
			t.Errorf("a stopped search made %d reports and returned %v; want 1 and its context's error", calls, err)
		}
	})
}
