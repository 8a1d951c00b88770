package lifecycle_test

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/scheduler/lifecycle"
	"ringside/scheduler/placement"
	"ringside/server/ingest"
	"ringside/server/nodes"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

func TestMain(m *testing.M) { testdb.Main(m) }

const (
	command = "kind: command, command: x"
	builtIn = "kind: bench"
)

var discard = slog.New(slog.DiscardHandler)

// harness is one server's lifecycle over a real store. The test stands in for placement and for the workers.
type harness struct {
	*testing.T
	*lifecycle.Manager
	registry *nodes.Registry
	started  int
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newServer returns a server that does not lead.
func newServer(t *testing.T, location, id string) *harness {
	db := must(store.Open(t.Context(), location))
	t.Cleanup(func() { db.Close() })
	registry := nodes.New(db, id, nil, discard)
	manager := lifecycle.New(lifecycle.Config{Store: db, Server: id, Health: registry, Clock: lifecycle.DatabaseClock{Store: db}, Log: discard})
	return &harness{T: t, Manager: manager, registry: registry}
}

func newLeader(t *testing.T, location string) *harness {
	h := newServer(t, location, "leader")
	h.write(func(tx *store.Tx) error { return tx.SaveServer(store.Server{ID: "leader", Leads: true}) })
	return h
}

// goRun applies facts and judges attempts until the test ends.
func (h *harness) goRun() {
	var running sync.WaitGroup
	running.Go(func() { h.Manager.Run(h.Context()) })
	h.Cleanup(running.Wait)
}

func (h *harness) write(apply func(*store.Tx) error) {
	must(0, h.Store.Write(h.Context(), apply))
}

// attempt is a run's first attempt, on a node of its own.
type attempt struct {
	id    string
	runID int64
	node  string
}

// start places a run of one node.
func (h *harness) start(keys ...string) attempt {
	doc := must(spec.Parse([]byte("{" + strings.Join(keys, ", ") + "}")))
	h.started++
	node := fmt.Sprint("n", h.started)
	slots := make([]int, doc.Spec.RanksPerNode)
	for i := range slots {
		slots[i] = i
	}
	must(0, h.registry.Register(h.Context(), wire.Hello{Name: node, Device: spec.DeviceCPU, Slots: len(slots)}))
	run := &store.Run{Kind: doc.Spec.Kind, State: spec.Queued, Spec: doc.Spec}
	h.write(func(tx *store.Tx) error {
		if err := tx.AddRun(run); err != nil {
			return err
		}
		return lifecycle.Start(tx, run, lifecycle.Placement{Device: spec.DeviceCPU, Allocations: []placement.Allocation{{Node: node, Slots: slots}}})
	})
	return attempt{must(h.Assignment(h.Context(), node)).Allocations[0].AttemptID, run.ID, node}
}

// print ships all of rank 0's log.
func (h *harness) print(a attempt, text string) {
	output := wire.Output{Position: wire.Position{AttemptID: a.id, Stream: wire.StreamLog}, Data: []byte(text)}
	must(ingest.New(h.Store, store.DefaultRunLogQuota, discard).Raw(a.node).Output(h.Context(), []wire.Output{output}))
}

// record stores facts as ingest does.
func (h *harness) record(a attempt, facts ...store.Fact) {
	must(0, h.Store.WriteOutput(h.Context(), a.runID, func(tx *store.Tx) error {
		for _, fact := range facts {
			fact.AttemptID = a.id
			if err := tx.RecordFact(fact); err != nil {
				return err
			}
		}
		return nil
	}))
}

// exit reports that the attempt's ranks have ended one after the other, with these codes.
func (h *harness) exit(a attempt, codes ...int) {
	status := wire.AllocationStatus{AttemptID: a.id, Done: true}
	for rank, code := range codes {
		exit := &wire.Exit{Code: code, At: time.Now().Add(time.Duration(rank) * time.Second)}
		status.Processes = append(status.Processes, wire.ProcessStatus{ID: rank, PID: 1, Exit: exit})
	}
	must(0, h.Report(h.Context(), a.node, wire.Report{Allocations: []wire.AllocationStatus{status}}))
}

func (h *harness) run(a attempt) *store.Run {
	return must(store.Get(h.Context(), h.Store, func(r store.Reader) (*store.Run, error) { return r.Run(a.runID) }))
}

func (h *harness) await(a attempt, what string, reached func(*store.Run) bool) *store.Run {
	h.Helper()
	changed, stop := h.Store.Watch(store.QueueTopic)
	defer stop()
	for {
		run := h.run(a)
		if reached(run) {
			return run
		}
		select {
		case <-changed:
		case <-time.After(testenv.Patience):
			h.Fatalf("waited in vain for %s; the run is %s: %s", what, run.State, run.Reason)
		}
	}
}

func (h *harness) wantEnd(a attempt, want spec.State) *store.Run {
	h.Helper()
	run := h.await(a, "its end", func(run *store.Run) bool { return run.State.Ended() })
	if run.State != want {
		h.Fatalf("the run is %s (%s), want %s", run.State, run.Reason, want)
	}
	return run
}
