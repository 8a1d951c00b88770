package placement

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"ringside/internal/testenv"
)

// load plays a queue against Plan in simulated time, a minute to a cycle.
type load struct {
	*testing.T
	*Cluster
	rng      *rand.Rand
	timeouts float64 // the fraction of runs that state one
	// reserveAll has a run with no known start reserve every node, for comparison.
	reserveAll bool

	lasts       map[int64]time.Duration
	ends        map[int64]time.Time
	queued      map[int64]time.Time
	longestWait time.Duration
	busy, total int // slot-minutes
	passedOver  int // times that a run waited although it fitted
}

func newLoad(t *testing.T, seed uint64, timeouts float64) *load {
	l := &load{T: t, Cluster: clusterOf(32), rng: rand.New(rand.NewPCG(seed, 14)), timeouts: timeouts,
		lasts: map[int64]time.Duration{}, ends: map[int64]time.Time{}, queued: map[int64]time.Time{}}
	l.Topology = ""
	return l
}

// submit queues a run: mostly a few GPUs, sometimes a node, and seldom several. Lengths are log-normal around an hour.
func (l *load) submit() {
	shapes := []string{"ranks_per_node: 1", "ranks_per_node: 2", "ranks_per_node: 4", "ranks_per_node: 8", "nodes: 4, ranks_per_node: 8"}
	keys := shapes[[]int{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4}[l.rng.IntN(20)]]
	lasts := time.Duration(1+min(60*math.Exp(1.2*l.rng.NormFloat64()), 24*60)) * time.Minute
	if l.rng.Float64() < l.timeouts {
		keys += fmt.Sprint(", timeout: ", (2*lasts).Truncate(time.Hour)+time.Hour)
	}
	id := int64(len(l.lasts) + 1)
	l.lasts[id] = lasts
	l.queued[id] = l.Now
	l.Queue = append(l.Queue, request(id, "a", keys))
}

func (l *load) cycle() {
	l.endRuns()
	plan := l.plan()
	if len(plan) != len(l.Queue) {
		l.Fatalf("got %d decisions for %d runs", len(plan), len(l.Queue))
	}
	for i, d := range plan { // one user at one priority, so they come in the queue's order
		if d.Allocations != nil {
			l.start(l.Queue[i], d)
		} else if d.Reserves && l.Queue[i].ReservingSince.IsZero() {
			l.Queue[i].ReservingSince = l.Now
		}
	}
	l.Queue = slices.DeleteFunc(l.Queue, func(r Request) bool { return !l.ends[r.Run].IsZero() })
	if !l.reserveAll {
		l.checkWorkIsConserved()
	}
	l.Now = l.Now.Add(time.Minute)
}

func (l *load) plan() []Decision {
	if !l.reserveAll {
		return Plan(*l.Cluster)
	}
	// A run that has waited for ever has missed every node.
	snapshot := *l.Cluster
	snapshot.Queue = slices.Clone(l.Queue)
	for i := range snapshot.Queue {
		snapshot.Queue[i].ReservingSince = time.Unix(0, 0)
	}
	return Plan(snapshot)
}

func (l *load) start(r Request, d Decision) {
	run := Running{Run: r.Run, User: r.User, Since: l.Now, EndsBy: latestEnd(r.Spec, l.Now)}
	var nodes []int
	for _, allocation := range d.Allocations {
		nodes = append(nodes, 1+slices.IndexFunc(l.Nodes, func(n Node) bool { return n.Name == allocation.Node }))
	}
	l.hold(run, r.Spec.RanksPerNode, nodes...)
	l.ends[r.Run] = l.Now.Add(l.lasts[r.Run])
	l.longestWait = max(l.longestWait, l.Now.Sub(l.queued[r.Run]))
}

func (l *load) endRuns() {
	ended := func(run int64) bool { return !l.ends[run].After(l.Now) }
	l.Running = slices.DeleteFunc(l.Running, func(r Running) bool { return ended(r.Run) })
	for i := range l.Nodes {
		n := &l.Nodes[i]
		n.Held = slices.DeleteFunc(n.Held, func(h Holding) bool { return ended(h.Run) })
		n.Free = n.Indexes
		for _, held := range n.Held {
			n.Free = n.Free[held.Slots:]
		}
	}
}

// checkWorkIsConserved fails if a run waits although it fits on more nodes than the runs before it may keep.
func (l *load) checkWorkIsConserved() {
	mayKeep := 0
	for _, r := range l.Queue {
		fitting := 0
		for _, n := range l.Nodes {
			if len(n.Free) >= r.Spec.RanksPerNode {
				fitting++
			}
		}
		if fitting >= r.Spec.Nodes {
			l.passedOver++
		}
		if fitting-mayKeep >= r.Spec.Nodes {
			l.Fatalf("run %d needs %d nodes and fits on %d, and earlier runs may keep only %d", r.Run, r.Spec.Nodes, fitting, mayKeep)
		}
		if r.ReservingSince.IsZero() {
			continue
		}
		mayKeep += r.Spec.Nodes
		if l.timeouts < 1 {
			mayKeep += r.Spec.Nodes * (1 + int(l.Now.Sub(r.ReservingSince)/time.Hour))
		}
	}
}

// play keeps 40 runs queued for some hours, and returns the fraction of slots that were in use.
func (l *load) play(hours int) float64 {
	for range hours * 60 {
		for len(l.Queue) < 40 {
			l.submit()
		}
		l.cycle()
		for _, n := range l.Nodes {
			l.busy += n.Slots - len(n.Free)
			l.total += n.Slots
		}
	}
	for _, r := range l.Queue {
		l.longestWait = max(l.longestWait, l.Now.Sub(l.queued[r.Run]))
	}
	return float64(l.busy) / float64(l.total)
}

func TestAMixedLoadConservesWorkWithAndWithoutTimeouts(t *testing.T) {
	seeds, hours := uint64(1), 12
	if testenv.Full() {
		seeds, hours = 3, 72
	}
	for _, timeouts := range []float64{0, 0.5, 1} {
		for seed := range seeds {
			closest := newLoad(t, seed, timeouts)
			every := newLoad(t, seed, timeouts)
			every.reserveAll = true
			use, useOfEvery := closest.play(hours), every.play(hours)
			t.Logf("seed %d, %3.0f%% with timeouts: %.1f%% of slots in use and a longest wait of %v; reserving every node, %.1f%% and %v",
				seed, 100*timeouts, 100*use, closest.longestWait, 100*useOfEvery, every.longestWait)
			if closest.passedOver == 0 {
				t.Error("no reservation held a run back, so the check saw nothing")
			}
			if timeouts == 0 && use <= useOfEvery {
				t.Error("reserving every node does as well")
			}
		}
	}
}

func TestOneWaitingRunLeavesTheRestOfAHundredNodesAtWork(t *testing.T) {
	c := clusterOf(100)
	for i := range 100 {
		c.hold(Running{Run: int64(i + 1)}, 1, i+1)
	}
	c.Queue = []Request{request(1000, "a", "ranks_per_node: 8")}
	for i := range 700 {
		c.Queue = append(c.Queue, request(int64(1001+i), "a", "nodes: 1"))
	}
	if placed := slices.DeleteFunc(Plan(*c), func(d Decision) bool { return d.Allocations == nil }); len(placed) != 693 {
		t.Errorf("%d runs start on 700 idle GPUs, want 693", len(placed))
	}
}

func TestARunIsNotStarvedByAReservedNodeThatNeverComesFree(t *testing.T) {
	l := newLoad(t, 1, 0)
	l.Nodes = l.Nodes[:4]
	l.hold(Running{Run: 1}, 1, 1)
	l.ends[1] = epoch.Add(1000 * time.Hour)
	const large = 30
	for id := int64(2); l.ends[large].IsZero(); {
		for ; len(l.Queue) < 20; id++ {
			keys := map[bool]string{false: "ranks_per_node: 2", true: "ranks_per_node: 8"}[id == large]
			l.Queue = append(l.Queue, request(id, "a", keys))
			l.lasts[id] = time.Duration(3+l.rng.IntN(9)) * time.Minute
		}
		l.cycle()
		if l.Now.Sub(epoch) > time.Hour {
			t.Fatal("after an hour of runs that last minutes, the large one still waits")
		}
	}
}
