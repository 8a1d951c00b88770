package scheduler

import (
	"slices"
	"testing"
	"time"

	"ringside/internal/testenv/testdb"
	"ringside/store"
	"ringside/wire"
)

func TestAGroupsRunsExpireTogetherByItsEnd(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h := newCluster(t, location, 1)
		wantExpired := func(when string, want ...int64) {
			t.Helper()
			aDayAgo := h.Store.Now().Add(-24 * time.Hour)
			got := must(store.Get(h.Context(), h.Store, func(r store.Reader) ([]int64, error) { return r.RunsEndedBefore(aDayAgo, 10) }))
			slices.Sort(got)
			if !slices.Equal(got, want) {
				t.Errorf("%s, the runs %v have expired, want %v", when, got, want)
			}
		}
		h.submitGroup("bob", "name: a", "name: b")
		must(h.cycle(h.Context()))
		h.finish(1, wire.Exit{})
		h.Store.Skip(48 * time.Hour)
		wantExpired("while the group goes on")
		h.cancel(2)
		wantExpired("at its end")
		h.Store.Skip(48 * time.Hour)
		wantExpired("two days after its end", 1, 2)
	})
}
