package store_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ringside/spec"
	"ringside/store"
)

func metrics(t *testing.T, s *store.Store, f store.MetricFilter) []spec.Series {
	t.Helper()
	if f.ToStep == 0 {
		f.ToStep = math.MaxInt64
	}
	f.Until = math.MaxInt64
	return read(t, s, func(r store.Reader) ([]spec.Series, error) { return r.Metrics(f) })
}

func TestAStreamReplaysWhatWasWrittenInOrderFromAnyCursor(t *testing.T) {
	each(t, func(t *testing.T, s *store.Store) {
		run, random := addRun(t, s), rand.New(rand.NewPCG(1, 2))
		var want []string
		var offset, step int64
		for i := range 120 {
			var data any
			kind := random.IntN(3)
			if kind == 0 {
				line := fmt.Sprintln("line", i)
				data = spec.LogChunk{Attempt: 1, Offset: offset, Size: len(line), Text: line}
				appendLog(t, s, run.ID, store.Piece{Offset: offset, Data: []byte(line)})
				offset += int64(len(line))
			}
			write(t, s, func(tx *store.Tx) error {
				switch kind {
				case 0:
					return nil
				case 1:
					data = spec.SweepRow{Attempt: 1, Size: int64(i)}
					return tx.AppendSweepRow(run.ID, 1, data.(spec.SweepRow))
				}
				points := make([]spec.Point, 1+random.IntN(700))
				for j := range points {
					step++
					points[j] = spec.Point{Step: step, Value: spec.Float(math.Sqrt(random.NormFloat64()))} // half are NaN
				}
				series := []spec.Series{{Name: "loss", Attempt: 1, Points: points}, {Name: "step_time", Rank: new(1), Attempt: 1, Points: points[:1]}}
				data = spec.Metrics{Series: series}
				return tx.AppendMetrics(run.ID, 1, series)
			})
			encoded, _ := json.Marshal(data)
			want = append(want, string(encoded))
		}
		for _, skipped := range []int{0, 1, 63, 64, 100, 120} {
			var got []string
			for _, frame := range replay(t, s, run.ID, int64(1+skipped), store.FrameFilter{}) {
				got = append(got, string(frame.Data))
			}
			if !slices.Equal(got, want[skipped:]) {
				t.Errorf("replayed %d frames, which differ from the last %d written", len(got), len(want)-skipped)
			}
		}
		if _, err := s.Frames(run.ID, store.FrameFilter{}).Read(t.Context(), 999); !errors.Is(err, store.ErrCursor) {
			t.Errorf("a cursor from the future gave %v", err)
		}
	})
}

func TestAChartOfALongSeriesKeepsItsSpikeAndItsNaN(t *testing.T) {
	each(t, func(t *testing.T, s *store.Store) {
		run, points := addRun(t, s), make([]spec.Point, 100_000)
		for i := range points {
			points[i] = spec.Point{Step: int64(i + 1), Value: 1}
		}
		points[31_337].Value = 50
		points[77_777].Value = spec.Float(math.NaN())
		for batch := range slices.Chunk(points, 7001) {
			write(t, s, func(tx *store.Tx) error {
				return tx.AppendMetrics(run.ID, 1, []spec.Series{{Name: "loss", Points: batch}})
			})
		}
		for _, limit := range []int{20, 300, 2000} {
			chart := metrics(t, s, store.MetricFilter{RunID: run.ID, MaxPoints: limit})[0].Points
			if text := fmt.Sprint(chart); len(chart) > limit || !strings.Contains(text, "{31338 50}") || !strings.Contains(text, "{77778 NaN}") {
				t.Errorf("at most %d points: %v", limit, chart)
			}
		}
		if all := metrics(t, s, store.MetricFilter{RunID: run.ID})[0].Points; len(all) != len(points) {
			t.Errorf("read %d points of %d", len(all), len(points))
		}
		if zoom := metrics(t, s, store.MetricFilter{RunID: run.ID, FromStep: 500, ToStep: 599, MaxPoints: 100})[0].Points; !slices.Equal(zoom, points[499:599]) {
			t.Errorf("zoomed to %v", zoom)
		}
	})
}

func TestALogIsKeptByteForByteAndSplitBetweenCharacters(t *testing.T) {
	each(t, func(t *testing.T, s *store.Store) {
		run, text := addRun(t, s), "a"+strings.Repeat("世界", 30_000)
		appendLog(t, s, run.ID, store.Piece{Data: []byte("\x00\xff")})
		appendLog(t, s, run.ID, store.Piece{Rank: 1, Data: []byte(text)})
		raw, shown := map[int]string{}, map[int]string{}
		for chunk, err := range s.Log(t.Context(), store.LogFilter{RunID: run.ID, Attempt: 1, Until: math.MaxInt64}) {
			if err != nil {
				t.Fatal(err)
			}
			raw[chunk.Rank] += string(chunk.Data)
			shown[chunk.Rank] += chunk.Describe().Text
		}
		if raw[0] != "\x00\xff" || raw[1] != text || shown[1] != text {
			t.Errorf("read %q, and %d and %d bytes of %d", raw[0], len(raw[1]), len(shown[1]), len(text))
		}
	})
}

func appendLog(t *testing.T, s *store.Store, runID int64, piece store.Piece) {
	t.Helper()
	if err := s.AppendLog(t.Context(), runID, 1, piece); err != nil {
		t.Fatal(err)
	}
}
