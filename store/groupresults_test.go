package store_test

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"ringside/spec"
	"ringside/store"
	"ringside/store/series"
)

func TestAResultIsTheValueAtTheLastStepOfTheLatestAttempt(t *testing.T) {
	each(t, func(t *testing.T, s *store.Store) {
		// ramp fills several blocks with values that equal their steps.
		ramp := func(name string, from int64) []spec.Series {
			points := make([]spec.Point, 2*series.BlockPoints)
			for i := range points {
				points[i] = spec.Point{Step: from + int64(i), Value: spec.Float(from + int64(i))}
			}
			return []spec.Series{{Name: name, Points: points}}
		}
		group := &store.Group{State: spec.Queued, Size: 1}
		write(t, s, func(tx *store.Tx) error {
			run, outsider := newRun("member"), newRun("outsider")
			run.GroupID = &group.ID
			if err := errors.Join(tx.AddGroup(group), tx.AddRun(run), tx.AddRun(outsider)); err != nil {
				return err
			}
			_, late := tx.PostMetrics(run, ramp("posted", 5000))
			_, early := tx.PostMetrics(run, ramp("posted", 0))
			return errors.Join(late, early,
				tx.AppendMetrics(run.ID, 2, ramp("retried", 0)),
				tx.AppendMetrics(run.ID, 1, ramp("retried", 5000)),
				tx.AppendMetrics(run.ID, 1, []spec.Series{{Name: "one rank", Rank: new(0), Points: []spec.Point{{Step: 1}}}}),
				tx.AppendMetrics(outsider.ID, 1, ramp("outside", 0)))
		})
		names := read(t, s, func(r store.Reader) ([]string, error) { return r.GroupSeriesNames(group.ID) })
		if want := []string{"posted", "retried"}; !slices.Equal(names, want) {
			t.Errorf("got the names %q, want %q", names, want)
		}
		filter := store.ResultFilter{GroupID: group.ID, Limit: 10, Names: []string{"posted", "retried", "one rank", "outside"}}
		runs := read(t, s, func(r store.Reader) ([]spec.RunResults, error) { return r.GroupResults(filter) })
		if len(runs) != 1 {
			t.Fatalf("got %d runs, want 1", len(runs))
		}
		if want := (map[string]spec.Float{"posted": 6023, "retried": 1023}); !maps.Equal(runs[0].Values, want) {
			t.Errorf("got %v, want %v", runs[0].Values, want)
		}
	})
}
