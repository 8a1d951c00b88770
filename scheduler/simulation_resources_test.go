package scheduler

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"ringside/internal/testenv/testdb"
	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

const gib = spec.Memory(1 << 30)

var (
	nodeResources = spec.Resources{CPUs: 16, Memory: 64 * gib}
	adasResources = spec.Resources{CPUs: 12, Memory: 48 * gib}
)

// joinWithResources registers a node of 4 slots. They are GPUs if its name starts with g.
func (h *harness) joinWithResources(node string) {
	hello := wire.Hello{Name: node, Revision: wire.Revision, Device: spec.DeviceCPU, Slots: 4, Resources: nodeResources}
	if node[0] == 'g' {
		hello.Device = spec.DeviceCUDA
	}
	must(0, h.registry.Register(h.Context(), hello))
}

// resourceSimulation is a simulation whose runs state cores and memory.
type resourceSimulation struct{ *simulation }

func newResourceSimulation(t *testing.T, location string, seed uint64) resourceSimulation {
	s := resourceSimulation{&simulation{
		harness: newHarness(t, location), rng: rand.New(rand.NewPCG(seed, 1)), nodes: []string{"g1", "g2", "c1"},
		away: map[string]int{}, ticks: map[string]int{}, seen: map[string]int{},
	}}
	for _, node := range s.nodes {
		s.joinWithResources(node)
	}
	return s
}

func (s resourceSimulation) submitAny(user string, priority int) {
	keys := fmt.Sprintf("device: %s, nodes: %d, priority: %d, preemptible: %v, max_restarts: 3", pick(s.rng, "cpu", "cuda"), 1+s.rng.IntN(2), priority, s.rng.IntN(2) == 0)
	keys += pick(s.rng, "", ", ranks_per_node: 2", ", readers_per_node: 1")
	keys += pick(s.rng, "", ", cpus: 1", ", cpus: 3")
	keys += pick(s.rng, "", ", memory: 4G", ", memory: 12G")
	s.submit(user, "%s", keys)
}

func (s resourceSimulation) loseNode() {
	node := pick(s.rng, s.nodes...)
	s.away[node] = 1 + s.rng.IntN(3)
	s.lose(node)
}

// tick schedules, checks what the nodes are told, and has them answer.
func (s resourceSimulation) tick() {
	must(s.cycle(s.Context()))
	var adas spec.Resources
	assigned := map[string][]wire.Allocation{}
	for _, node := range s.nodes {
		assigned[node] = s.assigned(node)
		s.checkNode(node, assigned[node])
		for _, allocation := range assigned[node] {
			if allocation.User == "ada" && !allocation.Stop {
				adas = adas.Plus(allocation.Resources)
			}
		}
	}
	if adas.CPUs > adasResources.CPUs || adas.Memory > adasResources.Memory {
		s.Fatalf("ada holds %v, and her quota is %v", adas, adasResources)
	}
	for _, node := range s.nodes {
		s.answer(node, assigned[node])
	}
	for id := range s.ticks {
		s.ticks[id]--
	}
	s.clock.advance(verdictHold)
	s.awaitVerdicts()
}

func (s resourceSimulation) checkNode(node string, allocations []wire.Allocation) {
	var all, slotless spec.Resources
	var slots []int
	for _, a := range allocations {
		ranks := a.Spec.RanksPerNode + a.Spec.ReadersPerNode
		if len(a.Processes) != ranks || a.Layout.Slots[a.Place] != a.Spec.RanksPerNode || a.Resources.Memory != spec.Memory(ranks)*a.Spec.Memory {
			s.Fatalf("%s is told %+v", node, a)
		}
		if wantsNone := node[0] == 'g' && a.Device == spec.DeviceCPU; wantsNone != (len(a.Slots) == 0) {
			s.Fatalf("a %s run has the slots %v of %s", a.Device, a.Slots, node)
		}
		held := a.Resources
		if len(a.Slots) == 0 {
			held.CPUs = max(held.CPUs, ranks)
			slotless = slotless.Plus(held)
			s.seen["slotless"]++
		}
		all = all.Plus(held)
		slots = append(slots, a.Slots...)
		s.seen["restart"] += min(a.Attempt-1, 1)
	}
	slices.Sort(slots)
	if len(slices.Compact(slices.Clone(slots))) != len(slots) || all.CPUs > nodeResources.CPUs || all.Memory > nodeResources.Memory {
		s.Fatalf("%s has given out %v and the slots %v", node, all, slots)
	}
	if 2*slotless.CPUs > nodeResources.CPUs || 2*slotless.Memory > nodeResources.Memory {
		s.Fatalf("CPU runs have %v of %s, which is more than half", slotless, node)
	}
}

func (s resourceSimulation) answer(node string, allocations []wire.Allocation) {
	if s.away[node] > 0 {
		s.away[node]--
		if s.away[node] == 0 {
			s.joinWithResources(node)
		}
		return
	}
	var statuses []wire.AllocationStatus
	for _, allocation := range allocations {
		statuses = append(statuses, s.work(allocation))
	}
	s.report(node, statuses...)
}

func TestNoCoreOrMemoryIsGivenTwiceThroughLossesAndPreemptions(t *testing.T) {
	t.Parallel()
	s := newResourceSimulation(t, testdb.SQLite(t), 1)
	s.write(func(tx *store.Tx) error {
		return tx.SetQuota(store.Quota{UserName: "ada", CPUs: &adasResources.CPUs, Memory: &adasResources.Memory})
	})
	for tick := range 40 {
		for len(s.unfinished()) < 14 {
			s.submitAny(pick(s.rng, "ada", "bob"), s.rng.IntN(3))
		}
		if tick%10 == 5 {
			s.loseNode()
		}
		s.tick()
	}
	for left := 200; len(s.unfinished()) > 0; left-- {
		if left == 0 {
			t.Fatalf("never ended: %+v", s.unfinished())
		}
		s.tick()
	}
	if s.seen["slotless"] == 0 || s.seen["restart"] == 0 || len(s.runs(spec.Succeeded)) < 20 {
		t.Errorf("the simulation was too calm to show anything: %v", s.seen)
	}
}

func TestARunThatNeedsAllTheMemoryIsNotStarvedBySmallOnes(t *testing.T) {
	t.Parallel()
	s := newResourceSimulation(t, testdb.SQLite(t), 2)
	var large spec.Run
	isLarge := func(r store.Run) bool { return store.FormatID(r.ID) == large.ID }
	for tick := 0; !slices.ContainsFunc(s.runs(spec.Succeeded), isLarge); tick++ {
		if tick == 25 {
			t.Fatal("the large run is still waiting")
		}
		if tick == 3 {
			large = s.submit("bob", "nodes: 2, memory: 64G")
		}
		for len(s.runs(spec.Queued)) < 8 {
			s.submit("bob", "device: %s, memory: 16G", pick(s.rng, "cpu", "cuda"))
		}
		s.tick()
	}
}

func TestARunWithoutSlotsHoldsItsPartOfALostNodeUntilThatIsRemoved(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h := newHarness(t, location)
		h.joinWithResources("g1")
		id := must(store.ParseRunID(h.submit("ada", "device: cpu, ranks_per_node: 2, readers_per_node: 1, memory: 8G").ID))
		must(h.cycle(t.Context()))
		use := must(store.Get(t.Context(), h.Store, store.Reader.QuotaUses))["ada"]
		if want := (store.QuotaUse{Slots: 3, Resources: spec.Resources{Memory: 24 * gib}}); use != want {
			t.Errorf("ada uses %+v, want %+v", use, want)
		}
		h.lose("g1")
		h.awaitVerdicts()
		node := must(store.Get(t.Context(), h.Store, store.Reader.Nodes))[0].Describe()
		if want := (spec.Resources{CPUs: 3, Memory: 24 * gib}); node.Taken != want || node.Free != 4 || len(node.Runs) != 1 {
			t.Errorf("the node is %+v, want one run with %v and no slot", node, want)
		}
		expired := func(r store.Reader) ([]int64, error) { return r.RunsEndedBefore(1<<60, 10) }
		open := func(r store.Reader) (*store.Allocation, error) { return r.OpenAllocationOf(id) }
		if _, err := store.Get(t.Context(), h.Store, open); err != nil || len(must(store.Get(t.Context(), h.Store, expired))) > 0 {
			t.Errorf("the run could be deleted while it may still have processes: %v", err)
		}
		must(0, h.registry.Remove(t.Context(), "g1"))
		if _, err := store.Get(t.Context(), h.Store, open); !errors.Is(err, store.ErrNotFound) || len(must(store.Get(t.Context(), h.Store, expired))) != 1 {
			t.Errorf("the run cannot be deleted after its node was removed: %v", err)
		}
	})
}

func TestAStalePlanGivesNoMemoryTwiceAndBreaksNoQuota(t *testing.T) {
	t.Parallel()
	for name, user := range map[string]string{"g1": "bob", "g2": "ada"} {
		h := newHarness(t, testdb.SQLite(t))
		h.joinWithResources("g1")
		h.joinWithResources("g2")
		h.write(func(tx *store.Tx) error {
			return tx.SetQuota(store.Quota{UserName: "ada", Memory: &adasResources.Memory})
		})
		h.submit("ada", "hosts: [g1], memory: 40G")
		second := must(store.ParseRunID(h.submit(user, "hosts: [%s], memory: 40G", name).ID))
		must(h.cycle(t.Context()))
		stale := placement.Allocation{Node: name, Slots: []int{3}, Resources: spec.Resources{Memory: 40 * gib}}
		must(0, h.commit(t.Context(), []placement.Decision{{Run: second, Device: spec.DeviceCUDA, Allocations: []placement.Allocation{stale}}}))
		if queued := h.runs(spec.Queued); len(queued) != 1 {
			t.Errorf("%s's run on %s: %d runs are queued, want 1", user, name, len(queued))
		}
	}
}

func TestAWorkerThatCannotEnforceMemoryGetsNoRunThatStatesIt(t *testing.T) {
	t.Parallel()
	h := newHarness(t, testdb.SQLite(t))
	must(0, h.registry.Register(t.Context(), wire.Hello{Name: "old", Revision: wire.RevisionHealing, Device: spec.DeviceCPU, Slots: 4, Resources: nodeResources}))
	h.submit("ada", "memory: 1G")
	must(h.cycle(t.Context()))
	if got := h.assigned("old"); len(got) > 0 {
		t.Errorf("it is told to run %+v", got)
	}
}
