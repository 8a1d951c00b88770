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
	running map[int64]*Running // copies, which preemption marks as stopping
	used    map[string]int     // slots that each user holds
	wanted  map[string]int     // slots that each user's runs wait for
	waiting map[shape]waiting
	latest  survey
	// yielding says that some run is stopping or preemptible.
	yielding bool
	placed   int
}

type node struct {
	*Node
	free []int
	// capacity leaves out the slots that the node withholds.
	capacity int
	// promised is how many slots waiting runs will need here.
	promised int
	// reserved is how many of those must come from the slots that are free now.
	reserved int
	// A run that ends by until may backfill the reserved slots. It is zero if no time is known.
	until time.Time
}

func newCluster(snapshot Cluster) *cluster {
	c := &cluster{Cluster: snapshot, nodes: make([]node, len(snapshot.Nodes)), running: map[int64]*Running{},
		used: map[string]int{}, wanted: map[string]int{}, waiting: map[shape]waiting{}}
	for i := range snapshot.Nodes {
		n := &snapshot.Nodes[i]
		c.nodes[i] = node{Node: n, free: n.Free, capacity: len(n.Free)}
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
	}
	return c
}

func (c *cluster) find(name string) *node {
	if i, found := slices.BinarySearchFunc(c.nodes, name, func(n node, name string) int { return CompareNames(n.Name, name) }); found {
		return &c.nodes[i]
	}
	return nil
}

// CompareNames puts node-2 before node-10.
func CompareNames(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// available is how many free slots a run may take if it ends by the given time. A zero time means that it may never end.
func (n *node) available(endsBy time.Time) int {
	if !endsBy.IsZero() && !endsBy.After(n.until) {
		return len(n.free)
	}
	return len(n.free) - n.reserved
}

func (c *cluster) place(s *survey) Decision {
	r := s.request
	chosen := s.nodes[fits]
	if len(r.Spec.Hosts) == 0 {
		chosen = c.choose(s)
	}
	decision := Decision{Run: r.Run, Device: s.device}
	for _, n := range chosen {
		slots := n.exact
		if slots == nil {
			slots = slices.Clone(n.free[:n.need])
		}
		n.free = slices.DeleteFunc(slices.Clone(n.free), func(slot int) bool { return slices.Contains(slots, slot) })
		n.reserved = min(n.reserved, len(n.free))
		decision.Allocations = append(decision.Allocations, Allocation{Node: n.Name, Slots: slots})
	}
	c.used[r.User] += r.Spec.QuotaSlots()
	c.placed++
	return decision
}

// choose takes the nodes that suit the request best. Among equals it takes the fullest, so that
// whole nodes stay free, and takes them from as few values of the topology label as it can.
func (c *cluster) choose(s *survey) []candidate {
	fit := s.nodes[fits]
	count := s.request.Spec.Nodes
	suitability := s.bySuitability()
	slices.SortStableFunc(fit, func(a, b candidate) int { return cmp.Or(suitability(a, b), cmp.Compare(len(a.free), len(b.free))) })
	worse := slices.IndexFunc(fit, func(n candidate) bool { return suitability(fit[0], n) != 0 })
	if worse >= 0 {
		fit = fit[:max(worse, count)]
	}
	if count > 1 {
		fit = c.byTopology(fit, count)
	}
	fit = fit[:count]
	slices.SortFunc(fit, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.Labels[c.Topology], b.Labels[c.Topology]), CompareNames(a.Name, b.Name))
	})
	return fit
}

// bySuitability puts last the nodes to avoid, first those that hold the run's files, and a CPU run's CPU nodes before others.
func (s *survey) bySuitability() func(a, b candidate) int {
	r := s.request
	preferred := make(map[string]bool, len(r.Prefer))
	for _, name := range r.Prefer {
		preferred[name] = true
	}
	return func(a, b candidate) int {
		return cmp.Or(
			compareBools(slices.Contains(r.Avoid, a.Name), slices.Contains(r.Avoid, b.Name)),
			compareBools(preferred[b.Name], preferred[a.Name]),
			compareBools(s.wastesDevices(a), s.wastesDevices(b)),
		)
	}
}

// wastesDevices reports whether the run would take a node's accelerators without using them.
func (s *survey) wastesDevices(n candidate) bool {
	return s.device == spec.DeviceCPU && n.Device != spec.DeviceCPU
}

// compareBools puts false first.
func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// byTopology puts first the smallest group that has count nodes or, if none has, the largest groups.
func (c *cluster) byTopology(fit []candidate, count int) []candidate {
	var groups [][]candidate
	var unlabelled []candidate
	index := map[string]int{}
	for _, n := range fit {
		value, labelled := n.Labels[c.Topology]
		if !labelled {
			unlabelled = append(unlabelled, n)
			continue
		}
		if _, known := index[value]; !known {
			index[value] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[value]] = append(groups[index[value]], n)
	}
	free := func(group []candidate) (sum int) {
		for _, n := range group[:count] {
			sum += len(n.free)
		}
		return sum
	}
	slices.SortStableFunc(groups, func(a, b []candidate) int {
		if len(a) >= count && len(b) >= count {
			return cmp.Or(cmp.Compare(free(a), free(b)), cmp.Compare(len(a), len(b)))
		}
		return cmp.Compare(len(b), len(a))
	})
	return append(slices.Concat(groups...), unlabelled...)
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
