package placement

import (
	"slices"
	"time"

	"ringside/spec"
)

// standing is what one node is to one request.
type standing int

const (
	fits standing = iota
	busy
	coresBusy
	memoryBusy
	keptForRestart
	heldBack
	withholding
	drained
	disconnected
	lost
	tooSmall
	tooFewCores
	tooLittleMemory
	tooOld
	lacksRevision
	lacksApptainer
	lacksDevice
	otherDevice
	notChosen // passed over by device: auto
	unlabelled
	excluded
	unknown
	standings
)

// candidate is a node, and what a request needs of it.
type candidate struct {
	*node
	need      int // slots
	resources spec.Resources
	exact     []int // the very slots, if the request names devices
}

// needs is what must be free for the request to start here. A run with slots leaves
// the spare cores and memory alone only while a run without slots waits for them.
func (n *candidate) needs() amounts {
	if n.resources.IsZero() {
		return amounts{slots: n.need}
	}
	if n.promised.cores.spare > 0 || slices.ContainsFunc(n.kept, func(k keeping) bool { return k.Slots == 0 }) {
		return n.amountsOf(n.need, n.resources)
	}
	return needsOf(n.need, n.resources)
}

// claim is what a waiting run must reserve. Reservations are counts, so only a whole node is sure to hold certain devices.
func (n *candidate) claim() amounts {
	claim := n.needs()
	if n.exact != nil {
		claim.slots = n.capacity
	}
	return claim
}

// survey sorts the nodes that a request may use by their standing.
type survey struct {
	request  *Request
	now      time.Time
	device   spec.DeviceKind
	topology string
	// count is how many nodes the request needs of the usable ones.
	count int
	// own has the allocations of its hold, by node.
	own   map[string]*Allocation
	nodes [standings][]candidate
	// usable lists the nodes that would fit if they were empty.
	usable []candidate
	all    []candidate
	// closest is the list that closestFirst reuses.
	closest []nearness
}

// survey sorts the nodes for a request. The result is valid until the next call, which reuses its lists.
func (c *cluster) survey(r *Request) *survey {
	s := &c.latest
	s.request = r
	s.now = c.Now
	s.topology = c.Topology
	s.count = r.Spec.Nodes
	s.own = r.heldAllocations()
	s.device = r.Spec.Device
	for i := range s.nodes {
		s.nodes[i] = s.nodes[i][:0]
	}
	candidates := s.all[:0]
	for i, host := range r.Spec.Hosts {
		n := candidate{node: c.find(host), need: r.Spec.RanksPerNode}
		if n.node == nil {
			s.nodes[unknown] = append(s.nodes[unknown], candidate{node: &node{Node: &Node{Name: host}}})
			continue
		}
		if len(r.Spec.HostSlots) > 0 {
			n.need = r.Spec.HostSlots[i]
		}
		if len(r.Spec.HostDevices) > 0 {
			n.exact = n.slotsOf(r.Spec.HostDevices[i])
		}
		candidates = append(candidates, n)
	}
	if len(r.Spec.Hosts) == 0 {
		isExcluded := setOf(r.Spec.Exclude)
		for i := range c.nodes {
			n := candidate{node: &c.nodes[i], need: r.Spec.RanksPerNode}
			if isExcluded[n.Name] {
				s.nodes[excluded] = append(s.nodes[excluded], n)
				continue
			}
			candidates = append(candidates, n)
		}
	}
	if s.device == spec.DeviceAuto {
		s.device = autoDevice(r.Spec, candidates)
	}
	endsBy := latestEnd(r.Spec, c.Now)
	onlySlots := s.device != spec.DeviceCPU && r.Spec.Stated(1).IsZero()
	for i := range candidates {
		n := &candidates[i]
		if !onlySlots {
			n.need, n.resources = n.demand(r.Spec, s.device, n.need)
		}
		standing := s.standingOf(n, endsBy)
		s.nodes[standing] = append(s.nodes[standing], *n)
	}
	s.all = candidates
	s.usable = s.usable[:0]
	for _, standing := range []standing{fits, busy, coresBusy, memoryBusy, keptForRestart, heldBack} {
		s.usable = append(s.usable, s.nodes[standing]...)
	}
	return s
}

// fitsNow reports whether enough nodes fit.
func (s *survey) fitsNow() bool { return len(s.nodes[fits]) >= s.count }

// setOf is nil for no names, which makes a lookup free.
func setOf(names []string) map[string]bool {
	if len(names) == 0 {
		return nil
	}
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

// autoDevice counts nodes with accelerators even when they are busy or broken: a
// run that could have been meant for them waits, and never slips onto the CPU.
func autoDevice(s *spec.Spec, candidates []candidate) spec.DeviceKind {
	device := spec.DeviceCPU
	for _, n := range candidates {
		switch {
		case n.Device == spec.DeviceCPU || !spec.Selects(s.Selector, n.Labels):
		case n.Device == spec.DeviceCUDA || s.BuiltIn():
			return spec.DeviceCUDA
		case device == spec.DeviceCPU:
			device = n.Device
		}
	}
	return device
}

func (s *survey) standingOf(n *candidate, endsBy time.Time) standing {
	wants := s.request.Spec
	wrongDevice := s.device != spec.DeviceCPU && n.Device != s.device
	switch {
	case len(wants.Selector) > 0 && !spec.Selects(wants.Selector, n.Labels):
		return unlabelled
	case wrongDevice && wants.Device == spec.DeviceAuto:
		return notChosen
	case wrongDevice:
		return otherDevice
	case n.Revision < neededRevision(wants):
		return lacksRevision
	case !n.RunsImages && wants.NeedsApptainer():
		return lacksApptainer
	case n.Slots < n.need:
		return tooSmall
	case !n.resources.IsZero() && !n.size().covers(needsOf(n.need, n.resources)):
		return n.whyTooSmall()
	case len(wants.HostDevices) > 0 && n.exact == nil:
		return lacksDevice
	case n.State == spec.NodeLost:
		return lost
	case n.State == spec.NodeDrained:
		return drained
	case !n.Connected:
		return disconnected
	case n.capacity < n.need:
		return withholding
	case len(n.free) < n.need && len(n.kept) == 0: // the usual case, decided quickly
		return busy
	}
	return n.standingNow(endsBy)
}

// whyTooSmall is the standing of a node that lacks the cores or the memory even when it is empty.
func (n *candidate) whyTooSmall() standing {
	switch {
	case n.Offered.IsZero():
		return tooOld
	case !n.size().cores.covers(needsOf(n.need, n.resources).cores):
		return tooFewCores
	default:
		return tooLittleMemory
	}
}

// standingNow is the standing of a node that would fit if it were empty.
func (n *candidate) standingNow(endsBy time.Time) standing {
	needs := n.needs()
	switch {
	case !n.left.covers(needs):
		return n.whyBusy(needs)
	case !n.hasFree(n.exact):
		return busy
	case !n.left.minus(n.reserved).covers(needs) && !n.mayBackfill(endsBy):
		return heldBack
	default:
		return fits
	}
}

func (n *node) whyBusy(needs amounts) standing {
	switch {
	case len(n.kept) > 0 && n.left.plus(n.keptInAll).covers(needs):
		return keptForRestart
	case n.left.slots < needs.slots:
		return busy
	case !n.left.cores.covers(needs.cores):
		return coresBusy
	default:
		return memoryBusy
	}
}
