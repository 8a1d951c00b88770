package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"ringside/spec"
)

const gib = spec.Memory(1 << 30)

// clusterWithResources has nodes of 8 GPUs, 64 cores and 512G.
func clusterWithResources(nodes int) *Cluster {
	c := clusterOf(nodes)
	for i := range c.Nodes {
		c.Nodes[i].Offered = spec.Resources{CPUs: 64, Memory: 512 * gib}
	}
	return c
}

// holdResources gives a running run a part of one node, which counts from 1.
func (c *Cluster) holdResources(run Running, node, slots, cpus int, memory spec.Memory) {
	run.Stated = spec.Resources{CPUs: cpus, Memory: memory}
	c.hold(run, slots, node)
	held := c.Nodes[node-1].Held
	held[len(held)-1].Resources = run.Stated
}

func TestACPURunTakesNoGPUAndStartsWhileAllAreBusy(t *testing.T) {
	c := clusterWithResources(1)
	c.Queue = []Request{request(1, "a", "device: cpu, ranks_per_node: 12"), request(2, "a", "device: cpu, cpus: 20, memory: 256G"),
		request(3, "a", "ranks_per_node: 8, cpus: 4, memory: 32G")}
	c.wantPlaced(t, "1: [{n1 []}]2: [{n1 []}]3: [{n1 [0 1 2 3 4 5 6 7]}]")
	c.Queue = nil
	c.hold(Running{Run: 1}, 8, 1)
	c.want(t, "a: device: cpu, cpus: 32", "@n1", "a: device: cpu", "with 1 spare core: 1 has too few free cores (n1 has 0 beyond what it keeps for its GPUs)")
}

func TestCPURunsLeaveEachIdleGPUItsPart(t *testing.T) {
	c := clusterWithResources(1)
	c.holdResources(Running{Run: 1}, 1, 2, 32, 0) // 24 cores beyond its GPUs' parts
	c.want(t, "a: device: cpu, cpus: 9", "n1 has 8 beyond")
	c.want(t, "a: device: cpu, cpus: 8", "@n1", "a: ranks_per_node: 6, cpus: 4", "@n1")
}

func TestAGPURunMayTakeAllOfANodesMemory(t *testing.T) {
	clusterWithResources(1).want(t, "a: memory: 512G", "@n1", "a: ranks_per_node: 2", "@n1", "a: memory: 1G", "too little free memory (n1 has 0)")
}

func TestARunThatIsTooLargeSaysSoWithTheNumbers(t *testing.T) {
	c := clusterWithResources(2)
	c.Nodes[1].Offered = spec.Resources{}
	c.want(t, "a: ranks_per_node: 2, readers_per_node: 1, cpus: 4, memory: 200G",
		"waiting for 1 node with 2 free GPUs, 12 cores and 600G of memory: 1 has too little memory (n1 has 512G), "+
			"1 has a worker too old for cpus and memory (n2); it can never fit",
		"a: cpus: 65", "1 has too few cores (n1 has 64)",
		"a: device: cpu, memory: 257G", "n1 has 256G beyond what it keeps for its GPUs")
}

func TestACPURunTakesSlotsWhereItCannotDoWithout(t *testing.T) {
	c := clusterWithResources(2)
	c.Nodes[0].Offered = spec.Resources{}
	c.Nodes[1].Offered.CPUs = 10
	c.Queue = []Request{request(1, "a", "device: cpu, hosts: [n1]"), request(2, "a", "device: cpu, hosts: [n2], ranks_per_node: 3"),
		request(3, "a", "device: cpu, ranks_per_node: 2"), request(4, "a", "hosts: [n2], device: cpu")}
	c.Queue[3].Spec.Kind = spec.KindDiagnose
	c.wantPlaced(t, "1: [{n1 [0]}]2: [{n2 [0 1 2]}]3: [{n2 []}]4: [{n2 [3]}]")
}

func TestOnACPUNodeOnlyStatedCoresCount(t *testing.T) {
	c := clusterWithResources(1)
	c.Nodes[0].Device = spec.DeviceCPU
	c.Nodes[0].Offered.CPUs = 2
	c.want(t, "a: ranks_per_node: 3", "@n1", "a: ranks_per_node: 3, memory: 1G", "@n1", "a: cpus: 2", "@n1", "a: cpus: 1", "too few free cores (n1 has 0)")
}

func TestARunThatWaitsForMemoryReservesItAndLendsItUntilThen(t *testing.T) {
	c := clusterWithResources(1)
	c.holdResources(Running{Run: 1, EndsBy: epoch.Add(time.Hour)}, 1, 1, 0, 200*gib)
	c.want(t, "a: memory: 500G", "too little free memory (n1 has 312G)", "a: memory: 13G", "held for an earlier run")
	c.want(t, "a: memory: 500G", "too little free memory", "a: memory: 12G", "@n1", "a: memory: 300G, timeout: 1h", "@n1", "a: cpus: 8", "@n1")
}

func TestLaterGPURunsDoNotTakeTheSpareCoresThatACPURunWaitsFor(t *testing.T) {
	c := clusterWithResources(1)
	c.holdResources(Running{Run: 1}, 1, 0, 8, 0)
	c.want(t, "a: device: cpu, cpus: 32", "n1 has 24 beyond", "a: cpus: 5", "held for an earlier run", "a: cpus: 4", "@n1")
}

func TestPreemptionFreesWhicheverResourceIsShort(t *testing.T) {
	c := clusterWithResources(1)
	c.holdResources(Running{Run: 1, Preemptible: true}, 1, 6, 0, 0)
	c.holdResources(Running{Run: 2, Preemptible: true}, 1, 1, 0, 300*gib)
	c.holdResources(Running{Run: 3, Preemptible: true}, 1, 0, 30, 0)
	c.want(t, "a: priority: 1, memory: 300G", "preempts [2]")
	c.want(t, "a: priority: 1, cpus: 40", "preempts [3]")
	c.want(t, "a: priority: 1, device: cpu, cpus: 3", "preempts [3]")
	c.want(t, "a: priority: 1, ranks_per_node: 8", "preempts [1 2]")
}

func TestQuotasLimitTheCoresAndMemoryThatRunsState(t *testing.T) {
	c := clusterWithResources(1)
	c.CPUQuotas = map[string]int{"ada": 8}
	c.MemoryQuotas = map[string]spec.Memory{"ada": 64 * gib}
	c.holdResources(Running{Run: 1, User: "ada"}, 1, 1, 4, 32*gib)
	c.want(t, "ada: cpus: 5, memory: 65G", "needs 65G of memory, and ada's quota is 64G; it can never start",
		"ada: cpus: 3, readers_per_node: 1", "waiting for 6 cores of ada's quota of 8 cores", "ada: cpus: 1", "quota of 8 cores",
		"ada: memory: 32G", "@n1", "ada: memory: 1G", "quota of 64G", "ada: nodes: 1", "@n1", "bob: cpus: 9", "@n1")
}

func TestARestartKeepsItsCoresAndMemory(t *testing.T) {
	for _, own := range []struct {
		keys  string
		slots []int
	}{{"device: cpu", nil}, {"device: cuda", []int{7}}} {
		c := clusterWithResources(1)
		r := c.restarts(7, own.keys+", cpus: 1, memory: 256G", own.slots, "n1")
		r.Hold.Allocations[0].Resources = spec.Resources{CPUs: 1, Memory: 256 * gib}
		r.NotBefore = epoch.Add(time.Second)
		c.Queue = append(c.Queue, request(8, "bob", "priority: 9, memory: 257G"))
		c.wantPlaced(t, "")
		c.Now = epoch.Add(time.Second)
		c.wantPlaced(t, fmt.Sprintf("7: [{n1 %v}]", own.slots))
	}
}

// resourceLoad plays runs that state cores and memory against Plan, on two GPU nodes and a CPU node.
type resourceLoad struct {
	*testing.T
	*Cluster
	rng   *rand.Rand
	slots map[int64][]Allocation
	ends  map[int64]time.Time
}

func (l *resourceLoad) submit(id int64, timeouts bool) {
	keys := fmt.Sprintf("ranks_per_node: %d, device: %s", 1+l.rng.IntN(3), []string{"cpu", "cuda"}[l.rng.IntN(2)])
	if l.rng.IntN(3) > 0 {
		keys += fmt.Sprintf(", cpus: %d", 1+l.rng.IntN(10))
	}
	if l.rng.IntN(3) > 0 {
		keys += fmt.Sprintf(", memory: %dG", 1+l.rng.IntN(80))
	}
	if id%40 == 0 {
		keys = []string{"nodes: 2, memory: 512G", "nodes: 2, cpus: 64", "nodes: 3, device: cpu, cpus: 32, memory: 256G"}[l.rng.IntN(3)]
	}
	if timeouts {
		keys += fmt.Sprintf(", timeout: %dm", 10+l.rng.IntN(10))
	}
	r := request(id, "a", keys)
	r.QueuedAt = l.Now.Unix()
	l.Queue = append(l.Queue, r)
}

func (l *resourceLoad) start(r Request, d Decision) {
	run := Running{Run: r.Run, Since: l.Now, EndsBy: latestEnd(r.Spec, l.Now)}
	l.Running = append(l.Running, run)
	l.slots[r.Run] = d.Allocations
	l.ends[r.Run] = l.Now.Add(time.Duration(1+l.rng.IntN(10)) * time.Minute)
}

// recount makes the nodes agree with the runs, and fails if anything has been given twice.
func (l *resourceLoad) recount() {
	for i := range l.Nodes {
		n := &l.Nodes[i]
		n.Held = nil
		n.Free = slices.Clone(n.Indexes)
		var all, slotless spec.Resources
		for _, run := range l.Running {
			for _, a := range l.slots[run.Run] {
				if a.Node != n.Name {
					continue
				}
				n.Held = append(n.Held, Holding{run.Run, len(a.Slots), a.Resources})
				want := len(n.Free) - len(a.Slots)
				n.Free = slices.DeleteFunc(n.Free, func(slot int) bool { return slices.Contains(a.Slots, slot) })
				if len(n.Free) != want {
					l.Fatalf("run %d has the slots %v of %s, and so has another", run.Run, a.Slots, n.Name)
				}
				all = all.Plus(a.Resources)
				if len(a.Slots) == 0 {
					slotless = slotless.Plus(a.Resources)
				}
			}
		}
		if all.CPUs > 64 || all.Memory > 512*gib || slotless.CPUs > 32 || slotless.Memory > 256*gib {
			l.Fatalf("%s has given out %v, and %v of that to runs without slots", n.Name, all, slotless)
		}
	}
}

func (l *resourceLoad) cycle() {
	l.Running = slices.DeleteFunc(l.Running, func(r Running) bool { return !l.ends[r.Run].After(l.Now) })
	l.recount()
	for i, d := range Plan(*l.Cluster) { // one user at one priority, so they come in the queue's order
		if d.Allocations != nil {
			l.start(l.Queue[i], d)
		} else if d.Reserves && l.Queue[i].ReservingSince.IsZero() {
			l.Queue[i].ReservingSince = l.Now
		}
	}
	l.recount()
	l.Queue = slices.DeleteFunc(l.Queue, func(r Request) bool { return l.slots[r.Run] != nil })
	l.Now = l.Now.Add(time.Minute)
}

func TestNoCoreOrByteIsGivenTwiceAndTheFirstInTheQueueStartsInTime(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		l := &resourceLoad{T: t, Cluster: clusterWithResources(3), rng: rand.New(rand.NewPCG(seed, 19)), slots: map[int64][]Allocation{}, ends: map[int64]time.Time{}}
		l.Nodes[2].Device = spec.DeviceCPU
		first, firstSince := int64(0), l.Now
		for id := int64(1); id < 400; {
			for ; len(l.Queue) < 20; id++ {
				l.submit(id, seed%2 == 0)
			}
			if l.Queue[0].Run != first {
				first = l.Queue[0].Run
				firstSince = l.Now
			}
			// No run lasts over 10 minutes, and no timeout is over 20.
			if waited := l.Now.Sub(firstSince); waited > 20*time.Minute {
				t.Fatalf("seed %d: run %d has been first for %v: %s", seed, first, waited, Plan(*l.Cluster)[0].Reason)
			}
			l.cycle()
		}
	}
}
