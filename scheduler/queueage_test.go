package scheduler

import (
	"testing"
	"time"

	"ringside/internal/testenv/testdb"
	"ringside/store"
	"ringside/wire"
)

func TestTheQueuesAgeLeavesOutTheWaitForAnEarlierRun(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h := newCluster(t, location, 1)
		h.submitGroup("bob", "name: long", "name: large, nodes: 2")
		must(h.cycle(h.Context()))
		h.Store.Skip(time.Hour)
		h.finish(1, wire.Exit{})
		must(h.cycle(h.Context()))
		since := must(store.Get(h.Context(), h.Store, store.Reader.QueuedSince))
		if want := h.run(1).EndedAt; since == nil || *since != *want {
			t.Errorf("the queue has waited since %v, want the end of the first run, %v", since.Time(), want.Time())
		}
	})
}
