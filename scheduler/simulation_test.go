package scheduler

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// simulation drives the real scheduler and store with workers that only report, one cycle to a tick.
type simulation struct {
	*testing.T
	*Scheduler
	rng   *rand.Rand
	nodes []string
	away  map[string]int // ticks until a node is back
	ticks map[string]int // that an attempt has left to work
	seen  map[string]int // events, to show that the simulation had them
}

const (
	simulatedSlots = 4
	quota          = 6
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	db := must(store.Open(t.Context(), filepath.Join(t.TempDir(), "db")))
	t.Cleanup(func() { db.Close() })
	s := &simulation{T: t, Scheduler: New(db, "leader", "rack", slog.New(slog.DiscardHandler)), rng: rand.New(rand.NewPCG(seed, 0)),
		nodes: []string{"n1", "n2", "n3", "n4"}, away: map[string]int{}, ticks: map[string]int{}, seen: map[string]int{}}
	for _, node := range s.nodes {
		s.join(node)
	}
	must(0, db.Write(t.Context(), func(tx *store.Tx) error {
		return errors.Join(tx.SetQuota("ada", new(quota)), tx.SaveServer(store.Server{ID: "leader", Leads: true}))
	}))
	return s
}

func (s *simulation) join(node string) {
	must(0, s.Register(s.Context(), wire.Hello{Name: node, Device: spec.DeviceCPU, Slots: simulatedSlots}))
}

func (s *simulation) submit(user, keys string, args ...any) spec.Run {
	return must(s.Submit(s.Context(), user, must(spec.Parse(fmt.Appendf(nil, "{kind: command, command: x, "+keys+"}", args...))), ""))
}

func (s *simulation) runs(states ...spec.State) []store.Run {
	return must(store.Get(s.Context(), s.store, func(r store.Reader) ([]store.Run, error) { return r.Runs(store.RunFilter{States: states}) }))
}

func (s *simulation) unfinished() []store.Run {
	return s.runs(spec.Queued, spec.Starting, spec.Running, spec.Stopping)
}

// disturb does one thing that users and machines do.
func (s *simulation) disturb() {
	node, live := s.nodes[s.rng.IntN(len(s.nodes))], s.unfinished()
	switch chance := s.rng.IntN(20); {
	case chance < 12 && len(live) < 12:
		user, nodes, ranks := []string{"ada", "bob", "cy"}[s.rng.IntN(3)], 1+s.rng.IntN(len(s.nodes)), 1+s.rng.IntN(simulatedSlots)
		if user == "ada" {
			ranks = min(ranks, quota/nodes)
		}
		s.submit(user, "nodes: %d, ranks_per_node: %d, priority: %d, preemptible: %v, timeout: %dh", nodes, ranks, s.rng.IntN(3), s.rng.IntN(2) == 0, 1+s.rng.IntN(3))
	case chance == 12 && len(live) > 0:
		must(s.Cancel(s.Context(), live[s.rng.IntN(len(live))].ID, "cancelled", false))
		s.seen["cancel"]++
	case chance == 13 && s.away[node] == 0:
		s.away[node] = 1 + s.rng.IntN(4)
		must(0, s.Disconnect(s.Context(), node, 1))
		must(0, s.LoseAbsentNodes(s.Context(), 2))
		s.seen["loss"]++
	}
}

// tick schedules, checks what the nodes are told, and has them answer.
func (s *simulation) tick() {
	must(s.cycle(s.Context()))
	allocations, used := map[string][]wire.Allocation{}, 0
	reports := map[string]wire.Report{}
	for _, node := range s.nodes {
		var taken []int
		for _, allocation := range must(s.Assignment(s.Context(), node)).Allocations {
			taken, allocations[allocation.AttemptID] = append(taken, allocation.Slots...), append(allocations[allocation.AttemptID], allocation)
			if allocation.User == "ada" && !allocation.Stop {
				used += len(allocation.Slots)
			}
			reports[node] = wire.Report{Allocations: append(reports[node].Allocations, s.work(allocation))}
		}
		if slices.Sort(taken); len(slices.Compact(slices.Clone(taken))) != len(taken) || len(taken) > simulatedSlots {
			s.Fatalf("%s has given out the slots %v", node, taken)
		}
	}
	if used > quota {
		s.Fatalf("ada holds %d slots", used)
	}
	for id, parts := range allocations {
		if s.ticks[id]--; s.seen[id] == 0 && (len(parts) != parts[0].Spec.Nodes || len(parts[0].Processes) != parts[0].Spec.RanksPerNode) {
			s.Fatalf("attempt %s starts as %+v", id, parts)
		}
		if s.seen[id]++; parts[0].Attempt > 1 {
			s.seen["preemption"]++
		}
	}
	for _, node := range s.nodes {
		if s.away[node] == 0 {
			must(0, s.Report(s.Context(), node, reports[node]))
		} else if s.away[node]--; s.away[node] == 0 {
			s.join(node)
		}
	}
}

func (s *simulation) work(allocation wire.Allocation) wire.AllocationStatus {
	if _, known := s.ticks[allocation.AttemptID]; !known {
		s.ticks[allocation.AttemptID] = 1 + s.rng.IntN(4)
	}
	status := wire.AllocationStatus{AttemptID: allocation.AttemptID, Done: allocation.Stop || s.ticks[allocation.AttemptID] <= 0}
	for _, p := range allocation.Processes {
		process := wire.ProcessStatus{ID: p.ID, PID: 1}
		if status.Done {
			process.Exit = &wire.Exit{Stopped: allocation.Stop}
		}
		status.Processes = append(status.Processes, process)
	}
	return status
}

func TestNoSlotIsGivenTwiceNoGangIsSplitAndNoQuotaIsBroken(t *testing.T) {
	seeds := uint64(2)
	if testing.Short() {
		seeds = 1
	}
	for seed := range seeds {
		s := newSimulation(t, seed)
		for range 150 {
			s.disturb()
			s.tick()
		}
		for left := 500; len(s.unfinished()) > 0; left-- {
			if s.tick(); left == 0 {
				t.Fatalf("seed %d: never ended: %+v", seed, s.unfinished())
			}
		}
		if s.seen["cancel"] == 0 || s.seen["loss"] == 0 || s.seen["preemption"] == 0 || len(s.runs(spec.Succeeded)) < 10 {
			t.Errorf("seed %d was too calm to show anything", seed)
		}
	}
}

func TestNoRunStarvesBehindLaterOnesOfEqualOrLowerPriority(t *testing.T) {
	for seed := range uint64(2) {
		s := newSimulation(t, seed)
		// Fair share is against bob, who holds a slot for good.
		s.submit("bob", "hosts: [n1]")
		s.tick()
		for id := range s.ticks {
			s.ticks[id] = 1e9
		}
		var large spec.Run
		for tick := 0; !slices.ContainsFunc(s.runs(spec.Succeeded), func(r store.Run) bool { return store.FormatID(r.ID) == large.ID }); tick++ {
			for len(s.runs(spec.Queued)) < 5 {
				s.submit(fmt.Sprint("user-", s.rng.Uint32()), "ranks_per_node: %d, priority: %d", 1+s.rng.IntN(2), -s.rng.IntN(2))
			}
			if tick == 3 {
				large = s.submit("bob", "nodes: 3, ranks_per_node: 4")
			}
			if s.tick(); tick == 60 {
				t.Fatalf("seed %d: the large run is still waiting", seed)
			}
		}
	}
}

func TestADeposedLeaderCannotCommit(t *testing.T) {
	s := newSimulation(t, 0)
	s.submit("bob", "nodes: 1")
	must(0, s.store.Write(t.Context(), func(tx *store.Tx) error {
		return errors.Join(tx.SaveServer(store.Server{ID: "leader"}), tx.SaveServer(store.Server{ID: "another", Leads: true}))
	}))
	if _, err := s.cycle(t.Context()); !errors.Is(err, store.ErrDeposed) || len(s.runs(spec.Queued)) != 1 {
		t.Errorf("got %v, and the runs %+v", err, s.runs())
	}
}

func TestALargeRunsRanksAreServedAsTheyAreNow(t *testing.T) {
	s := newSimulation(t, 0)
	must(0, s.Register(t.Context(), wire.Hello{Name: "large", Device: spec.DeviceCPU, Slots: 1024}))
	s.submit("bob", "ranks_per_node: 1024")
	must(s.cycle(t.Context()))
	attempt := must(s.Assignment(t.Context(), "large")).Allocations[0].AttemptID
	for _, status := range []wire.ProcessStatus{{ID: 7, PID: 70}, {ID: 9, PID: 90}, {ID: 7, PID: 70, Exit: &wire.Exit{}}} {
		must(0, s.Report(t.Context(), "large", wire.Report{Allocations: []wire.AllocationStatus{{AttemptID: attempt, Processes: []wire.ProcessStatus{status}}}}))
		run := must(store.Get(t.Context(), s.store, func(r store.Reader) (spec.Run, error) { return r.Describe(must(r.Run(1))) }))
		if rank := run.Ranks[status.ID]; rank.PID != status.PID || (rank.ExitCode != nil) != (status.Exit != nil) || rank.Slots[0] != status.ID {
			t.Errorf("after %+v the rank is %+v", status, rank)
		}
	}
}
