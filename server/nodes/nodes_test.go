package nodes

import (
	"log/slog"
	"sync"
	"testing"

	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRegistry(t *testing.T, location string, names ...string) *Registry {
	db := must(store.Open(t.Context(), location))
	t.Cleanup(func() { db.Close() })
	r := New(db, "server", nil, slog.New(slog.DiscardHandler))
	for _, name := range names {
		join(t, r, name)
	}
	return r
}

func join(t *testing.T, r *Registry, name string) {
	must(0, r.Register(t.Context(), wire.Hello{Name: name, Device: spec.DeviceCPU, Slots: 1}))
}

func TestARefusedDrainHappensAsSoonAsTheBreakerHasRoom(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		r := newRegistry(t, location, "a", "b", "c", "d")
		want := func(when, name string, drained bool) {
			t.Helper()
			got := must(store.Get(t.Context(), r.store, func(reader store.Reader) (bool, error) { return reader.NodeIsDrained(name) }))
			if got != drained {
				t.Fatalf("%s: %s is drained: %v, want %v", when, name, got, drained)
			}
		}
		for _, name := range []string{"a", "b", "c", "d"} {
			must(0, r.store.Write(t.Context(), func(tx *store.Tx) error { return r.TakeOutOfService(tx, name, spec.Cause{Evidence: "broken"}) }))
		}
		want("with two of four drained", "c", false)
		join(t, r, "e")
		want("after a fifth joined", "c", true)
		want("after a fifth joined", "d", false)
		must(r.Resume(t.Context(), "a", "ada"))
		want("after another was resumed", "d", true)
	})
}

func TestTelemetryOfARemovedNodeCostsTheOthersNothing(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		r := newRegistry(t, location, "a")
		r.AddTelemetry("removed", map[string]float64{spec.TelemetryCPUUse: 1})
		r.AddTelemetry("a", map[string]float64{spec.TelemetryCPUUse: 2})
		var running sync.WaitGroup
		running.Go(func() { r.StoreTelemetry(t.Context()) })
		t.Cleanup(running.Wait)

		var series []spec.TelemetrySeries
		testenv.Eventually(t, "the sample", func() bool {
			series = must(store.Get(t.Context(), r.store, func(reader store.Reader) ([]spec.TelemetrySeries, error) {
				return reader.Telemetry("a", nil, 0, r.store.Now())
			}))
			return len(series) > 0
		})
		if len(series) != 1 || series[0].Points[0].Value != 2 {
			t.Errorf("got %+v, want one series with the value 2", series)
		}
	})
}
