package store_test

import (
	"reflect"
	"testing"
	"time"

	"ringside/spec"
	"ringside/store"
)

func TestARunIsFoundByItsUserAndItsCurrentTags(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, s *store.Store) {
		run := &store.Run{UserName: "ann", State: spec.Queued, Spec: spec.Spec{Tags: []string{"old", "kept"}}}
		write(t, s, func(tx *store.Tx) error { return tx.AddRun(run) })
		run.SetSpec(spec.Spec{Tags: []string{"kept", "100%"}})
		write(t, s, func(tx *store.Tx) error { return tx.UpdateRun(run) })
		for tag, want := range map[string]int{"old": 0, "kept": 1, "100%": 1, "1%": 0, "\x00\xff": 0} {
			filter := store.RunFilter{Tags: []string{tag}, Search: store.RunSearch{User: "ann"}}
			if got := read(t, s, func(r store.Reader) ([]store.Run, error) { return r.Runs(filter) }); len(got) != want {
				t.Errorf("the tag %q finds %d runs, want %d", tag, len(got), want)
			}
		}
	})
}

func TestSettingALimitReplacesIt(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, s *store.Store) {
		week := new(spec.Duration(7 * 24 * time.Hour))
		write(t, s, func(tx *store.Tx) error {
			return tx.SetLimit(store.DefaultLimit, spec.Limit{MaxPriority: new(5), MaxTimeout: week})
		})
		write(t, s, func(tx *store.Tx) error { return tx.SetLimit("ann", spec.Limit{MaxGrace: week}) })
		write(t, s, func(tx *store.Tx) error { return tx.SetLimit("ann", spec.Limit{MaxPriority: new(0)}) })
		got := read(t, s, func(r store.Reader) (spec.Limit, error) { return r.LimitOf("ann") })
		if want := (spec.Limit{MaxPriority: new(0), MaxTimeout: week}); !reflect.DeepEqual(got, want) {
			t.Errorf("ann's limit is %+v, want a priority of 0 and the default's timeout", got)
		}
	})
}
