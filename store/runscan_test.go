package store_test

import (
	"reflect"
	"testing"

	"ringside/spec"
	"ringside/store"
)

func TestSummariesAreThoseOfTheWholeRunsAndShareNothing(t *testing.T) {
	each(t, func(t *testing.T, s *store.Store) {
		for _, name := range []string{"first", "", "third"} {
			run := newRun(name)
			if name != "" {
				run.Priority = -3
				run.StartedAt = new(store.Time(len(name)))
				run.GroupID = new(int64(7))
				run.HeldBy = &store.Holder{User: name}
				run.Parameters = map[string]string{name: "é"}
				run.Warnings = []spec.Cause{{Code: name}}
				run.Spec.Tags = []string{name}
				run.Imported = true
			}
			write(t, s, func(tx *store.Tx) error { return tx.AddRun(run) })
		}
		var want []spec.Run
		for _, run := range read(t, s, func(r store.Reader) ([]store.Run, error) { return r.Runs(store.RunFilter{}) }) {
			want = append(want, run.Summary())
		}
		got := read(t, s, func(r store.Reader) ([]spec.Run, error) { return r.RunSummaries(store.RunFilter{}) })
		if len(got) != 3 || !reflect.DeepEqual(got, want) {
			t.Errorf("got\n%+v\nwant\n%+v", got, want)
		}
	})
}
