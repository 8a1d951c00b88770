package scheduler

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// simulation plays users and workers at random, one cycle to a tick.
type simulation struct {
	*harness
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

func newSimulation(t *testing.T, seed uint64) *simulation {
	s := &simulation{
		harness: newHarness(t, testdb.SQLite(t)), rng: rand.New(rand.NewPCG(seed, 0)), nodes: []string{"n1", "n2", "n3", "n4"},
		away: map[string]int{}, ticks: map[string]int{}, seen: map[string]int{},
	}
	for _, node := range s.nodes {
		s.join(node, simulatedSlots)
	}
	s.write(func(tx *store.Tx) error { return tx.SetQuota(store.Quota{UserName: "ada", Slots: new(quota)}) })
	return s
}

// disturb does one thing that users and machines do.
func (s *simulation) disturb() {
	node := s.nodes[s.rng.IntN(len(s.nodes))]
	live := s.unfinished()
	switch chance := s.rng.IntN(20); {
	case chance < 12 && len(live) < 12:
		user := []string{"ada", "bob", "cy"}[s.rng.IntN(3)]
		nodes := 1 + s.rng.IntN(len(s.nodes))
		ranks := 1 + s.rng.IntN(simulatedSlots)
		if user == "ada" {
			ranks = min(ranks, quota/nodes)
		}
		s.submit(user, "nodes: %d, ranks_per_node: %d, priority: %d, preemptible: %v, timeout: %dh", nodes, ranks, s.rng.IntN(3), s.rng.IntN(2) == 0, 1+s.rng.IntN(3))
	case chance == 12 && len(live) > 0:
		must(s.Lifecycle.Cancel(s.Context(), live[s.rng.IntN(len(live))].ID, "cancelled", false))
		s.seen["cancel"]++
	case chance == 13 && s.away[node] == 0:
		s.away[node] = 1 + s.rng.IntN(4)
		s.lose(node)
		s.seen["loss"]++
	}
}

// tick schedules, checks what the nodes are told, and has them answer.
func (s *simulation) tick() {
	s.awaitVerdicts()
	must(s.cycle(s.Context()))
	byAttempt := map[string][]wire.Allocation{}
	reports := map[string][]wire.AllocationStatus{}
	heldByAda := 0
	for _, node := range s.nodes {
		var taken []int
		for _, allocation := range s.assigned(node) {
			taken = append(taken, allocation.Slots...)
			byAttempt[allocation.AttemptID] = append(byAttempt[allocation.AttemptID], allocation)
			if allocation.User == "ada" && !allocation.Stop {
				heldByAda += len(allocation.Slots)
			}
			reports[node] = append(reports[node], s.work(allocation))
		}
		distinct := slices.Compact(slices.Sorted(slices.Values(taken)))
		if len(distinct) != len(taken) || len(taken) > simulatedSlots {
			s.Fatalf("%s has given out the slots %v", node, taken)
		}
	}
	if heldByAda > quota {
		s.Fatalf("ada holds %d slots, and her quota is %d", heldByAda, quota)
	}
	for id, parts := range byAttempt {
		whole := len(parts) == parts[0].Spec.Nodes && len(parts[0].Processes) == parts[0].Spec.RanksPerNode
		if s.seen[id] == 0 && !whole {
			s.Fatalf("attempt %s starts as %+v", id, parts)
		}
		s.ticks[id]--
		s.seen[id]++
		if parts[0].Attempt > 1 {
			s.seen["preemption"]++
		}
	}
	for _, node := range s.nodes {
		if s.away[node] == 0 {
			s.report(node, reports[node]...)
			continue
		}
		s.away[node]--
		if s.away[node] == 0 {
			s.join(node, simulatedSlots)
		}
	}
	s.awaitVerdicts()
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
	t.Parallel()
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
			if left == 0 {
				t.Fatalf("seed %d: never ended: %+v", seed, s.unfinished())
			}
			s.tick()
		}
		if s.seen["cancel"] == 0 || s.seen["loss"] == 0 || s.seen["preemption"] == 0 || len(s.runs(spec.Succeeded)) < 10 {
			t.Errorf("seed %d was too calm to show anything", seed)
		}
	}
}

func TestNoRunStarvesBehindLaterOnesOfEqualOrLowerPriority(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		s := newSimulation(t, seed)
		// Fair share is against bob, who holds a slot for good.
		s.submit("bob", "hosts: [n1]")
		s.tick()
		for id := range s.ticks {
			s.ticks[id] = 1e9
		}
		var large spec.Run
		isLarge := func(r store.Run) bool { return store.FormatID(r.ID) == large.ID }
		for tick := 0; !slices.ContainsFunc(s.runs(spec.Succeeded), isLarge); tick++ {
			if tick == 60 {
				t.Fatalf("seed %d: the large run is still waiting", seed)
			}
			for len(s.runs(spec.Queued)) < 5 {
				s.submit(fmt.Sprint("user-", s.rng.Uint32()), "ranks_per_node: %d, priority: %d", 1+s.rng.IntN(2), -s.rng.IntN(2))
			}
			if tick == 3 {
				large = s.submit("bob", "nodes: 3, ranks_per_node: 4")
			}
			s.tick()
		}
	}
}
