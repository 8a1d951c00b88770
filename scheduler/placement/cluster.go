package placement

import (
	"cmp"
	"slices"
	"time"

	"ringside/spec"
)

// cluster is the snapshot, less what the plan has given away so far.
type cluster struct {
	Cluster
	nodes   []node
	byName  map[string]*node          // nil until it is needed
	running map[int64]*Running        // copies, which preemption marks as stopping
	used    map[string]int            // slots that each user holds
	wanted  map[string]int            // slots that each user's runs wait for
	charged map[string]spec.Resources // what each user's runs state, running or waiting
	waiting map[shape]waiting
	latest  survey
	// openings and lacks are lists that each request reuses.
	openings []opening
	lacks    []amounts
	recent   *RecentUse // nil until it is needed
	// restarts are those that have yet to be decided, in order.
	restarts []*restart
	// yielding says that some run is stopping or preemptible.
	yielding bool
	placed   int
}

type node struct {
	*Node
	free []int
	kept []keeping
	// keptInAll is what would be free but for holds.
	keptInAll amounts
	// capacity leaves out the slots that the node withholds.
	capacity int
	// left is what is free now. It counts the slots in free.
	left amounts
	// promised is what waiting runs will need here.
	promised amounts
	// reserved is how much of that must come from what is free now.
	reserved amounts
	// A run that ends by until may backfill what is reserved. It is zero if no time is known.
	until time.Time
	// lender is the waiting run that until is the start of.
	lender int64
}

func newCluster(snapshot Cluster) *cluster {
	c := &cluster{Cluster: snapshot, nodes: make([]node, len(snapshot.Nodes)), running: map[int64]*Running{},
		used: map[string]int{}, wanted: map[string]int{}, charged: map[string]spec.Resources{}, waiting: map[shape]waiting{}}
	for i := range snapshot.Nodes {
		n := &snapshot.Nodes[i]
		c.nodes[i] = node{Node: n, free: n.Free, capacity: len(n.Free), left: n.unheld()}
		for _, held := range n.Held {
			c.nodes[i].capacity += held.Slots
		}
	}
	for _, run := range snapshot.Running {
		c.running[run.Run] = &run
		if run.Stopping || run.Preemptible {
			c.yielding = true
		}
		c.used[run.User] += run.Slots
		c.charge(run.User, run.Stated)
		c.keep(run.Run, run.Keeps)
	}
	return c
}

// full reports whether the plan has placed as many runs as it may.
func (c *cluster) full() bool { return c.MaxPlaced > 0 && c.placed >= c.MaxPlaced }

// find is nil for a node that has never joined.
func (c *cluster) find(name string) *node {
	if c.byName == nil {
		c.byName = make(map[string]*node, len(c.nodes))
		for i := range c.nodes {
			c.byName[c.nodes[i].Name] = &c.nodes[i]
		}
	}
	return c.byName[name]
}

// CompareNames puts node-2 before node-10.
func CompareNames(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// FindNode returns a name's index among nodes that are sorted by [CompareNames], or the index at which it would go.
func FindNode(nodes []Node, name string) (index int, found bool) {
	return slices.BinarySearchFunc(nodes, name, func(n Node, name string) int { return CompareNames(n.Name, name) })
}

// mayBackfill reports whether a run that ends by the given time may take what is reserved. A zero time means that it may never end.
func (n *node) mayBackfill(endsBy time.Time) bool { return !endsBy.IsZero() && !endsBy.After(n.until) }

func (c *cluster) place(s *survey) Decision {
	r := s.request
	chosen := s.nodes[fits]
	if len(r.Spec.Hosts) == 0 {
		chosen = c.choose(s)
	}
	decision := Decision{Run: r.Run, Device: s.device}
	for _, n := range chosen {
		allocation := s.allocationOn(n)
		if n.borrows() && (decision.Loan == nil || n.until.Before(decision.Loan.Until)) {
			decision.Loan = &Loan{From: n.lender, Until: n.until}
		}
		n.take(allocation.Slots, allocation.Resources)
		decision.Allocations = append(decision.Allocations, allocation)
	}
	c.use(r)
	c.placed++
	return decision
}

// borrows reports whether a request that fits takes some of what is reserved.
func (n *candidate) borrows() bool { return !n.left.minus(n.reserved).covers(n.needs()) }

func (s *survey) allocationOn(n candidate) Allocation {
	return Allocation{Node: n.Name, Slots: s.slotsOn(n), Resources: n.resources}
}

// slotsOn picks the slots of a node that fits. A restart has those that it had, if it can.
func (s *survey) slotsOn(n candidate) []int {
	if n.exact != nil {
		return n.exact
	}
	if own := s.own[n.Name]; own != nil && len(own.Slots) == n.need && n.hasFree(own.Slots) {
		return own.Slots
	}
	return slices.Clone(n.free[:n.need])
}

func (n *node) hasFree(slots []int) bool {
	return !slices.ContainsFunc(slots, func(slot int) bool { return !slices.Contains(n.free, slot) })
}

func (n *node) take(slots []int, r spec.Resources) {
	n.free = slices.DeleteFunc(slices.Clone(n.free), func(slot int) bool { return slices.Contains(slots, slot) })
	n.left = n.left.minus(n.amountsOf(len(slots), r))
	n.reserved = n.reserved.between(amounts{}, n.left)
}

// slotsOf finds the slots of devices, by their indexes. It is nil if the node lacks any.
func (n *Node) slotsOf(devices []int) []int {
	slots := make([]int, len(devices))
	for i, device := range devices {
		slots[i] = device
		if n.Device != spec.DeviceCPU {
			slots[i] = slices.Index(n.Indexes, device)
		}
		if slots[i] < 0 || slots[i] >= n.Slots {
			return nil
		}
	}
	return slots
}
