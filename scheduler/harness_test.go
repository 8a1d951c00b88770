package scheduler

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/scheduler/lifecycle"
	"ringside/server/nodes"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// shiftedClock is the database's clock, which a test can move.
type shiftedClock struct {
	lifecycle.DatabaseClock
	mu    sync.Mutex
	ahead time.Duration
}

func (c *shiftedClock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.DatabaseClock.Now().Add(c.ahead)
}

func (c *shiftedClock) advance(by time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ahead += by
}

// harness is the real scheduler, lifecycle, node registry and store. The test runs each cycle, and reports for the workers.
type harness struct {
	*testing.T
	*Scheduler
	registry *nodes.Registry
	clock    *shiftedClock
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newHarness(t *testing.T, location string) *harness {
	h := newHarnessWithoutVerdicts(t, location)
	h.startJudging()
	return h
}

// newHarnessWithoutVerdicts judges no attempt until startJudging is called.
func newHarnessWithoutVerdicts(t *testing.T, location string) *harness {
	db := must(store.Open(t.Context(), location))
	t.Cleanup(func() { db.Close() })
	log := slog.New(slog.DiscardHandler)
	h := &harness{T: t, registry: nodes.New(db, "leader", nil, log), clock: &shiftedClock{DatabaseClock: lifecycle.DatabaseClock{Store: db}}}
	manager := lifecycle.New(lifecycle.Config{Store: db, Server: "leader", Health: h.registry, Clock: h.clock, Log: log})
	h.Scheduler = New(Config{Store: db, Lifecycle: manager, Server: "leader", Topology: "rack", Clock: h.clock, Log: log})
	h.write(func(tx *store.Tx) error { return tx.SaveServer(store.Server{ID: "leader", Leads: true}) })
	return h
}

func (h *harness) startJudging() {
	var running sync.WaitGroup
	running.Go(func() { h.Lifecycle.Run(h.Context()) })
	h.Cleanup(running.Wait)
}

func (h *harness) write(apply func(*store.Tx) error) {
	must(0, h.Store.Write(h.Context(), apply))
}

func (h *harness) join(node string, slots int) {
	must(0, h.registry.Register(h.Context(), wire.Hello{Name: node, Device: spec.DeviceCPU, Slots: slots}))
}

func (h *harness) submit(user, keys string, args ...any) spec.Run {
	doc := must(spec.Parse(fmt.Appendf(nil, "{kind: command, command: x, "+keys+"}", args...)))
	return must(h.Submit(h.Context(), user, doc, ""))
}

func (h *harness) runs(states ...spec.State) []store.Run {
	return must(store.Get(h.Context(), h.Store, func(r store.Reader) ([]store.Run, error) { return r.Runs(store.RunFilter{States: states}) }))
}

func (h *harness) assigned(node string) []wire.Allocation {
	return must(h.Lifecycle.Assignment(h.Context(), node)).Allocations
}

func (h *harness) report(node string, statuses ...wire.AllocationStatus) {
	must(0, h.Lifecycle.Report(h.Context(), node, wire.Report{Allocations: statuses}))
}

// awaitVerdicts returns once no attempt awaits its verdict.
func (h *harness) awaitVerdicts() {
	changed, stop := h.Store.Watch(store.QueueTopic)
	defer stop()
	for len(must(store.Get(h.Context(), h.Store, store.Reader.UnjudgedAttempts))) > 0 {
		select {
		case <-changed:
		case <-time.After(testenv.Patience):
			h.Fatal("an attempt was never judged")
		}
	}
}

func (h *harness) depose() {
	h.write(func(tx *store.Tx) error {
		return errors.Join(tx.SaveServer(store.Server{ID: "leader"}), tx.SaveServer(store.Server{ID: "another", Leads: true}))
	})
}

func (h *harness) unfinished() []store.Run {
	return h.runs(spec.Queued, spec.Starting, spec.Running, spec.Stopping)
}

// newCluster has the nodes n1 and up, of one slot each.
func newCluster(t *testing.T, location string, nodes int) *harness {
	h := newHarness(t, location)
	for i := range nodes {
		h.join(fmt.Sprint("n", i+1), 1)
	}
	return h
}

func (h *harness) run(id int64) *store.Run {
	return must(store.Get(h.Context(), h.Store, func(r store.Reader) (*store.Run, error) { return r.Run(id) }))
}

// allocations are those of a run's latest attempt.
func (h *harness) allocations(id int64) []store.Allocation {
	return must(store.Get(h.Context(), h.Store, func(r store.Reader) ([]store.Allocation, error) {
		return r.Allocations(must(r.CurrentAttempt(must(r.Run(id)))).ID)
	}))
}

func (h *harness) lose(node string) {
	must(0, h.registry.Disconnect(h.Context(), node, 1))
	must(0, h.registry.LoseAbsentNodes(h.Context(), 2))
}

func (h *harness) deleteRun(id int64) {
	must(0, h.Store.DeleteRun(h.Context(), id, func(store.Reader, *store.Run) error { return nil }))
}

func (h *harness) cursor(stream int64) int64 {
	return must(store.Get(h.Context(), h.Store, func(r store.Reader) (int64, error) { return r.Cursor(stream) }))
}
