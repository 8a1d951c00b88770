package placement

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"ringside/spec"
)

// standing is what one node is to one request.
type standing int

const (
	fits standing = iota
	busy
	heldBack
	withholding
	drained
	disconnected
	lost
	tooSmall
	lacksDevice
	otherDevice
	notChosen // passed over by device: auto
	unlabelled
	unknown
	standings
)

// wordings has each standing for one node and for several, and whether an example helps.
var wordings = [standings]struct {
	one, several string
	example      bool
}{
	fits:         {"fits", "fit", false},
	busy:         {"is busy", "are busy", false},
	heldBack:     {"is held for an earlier run", "are held for earlier runs", false},
	withholding:  {"withholds slots", "withhold slots", true},
	drained:      {"is drained", "are drained", true},
	disconnected: {"is not connected", "are not connected", true},
	lost:         {"is lost", "are lost", true},
	tooSmall:     {"has too few slots", "have too few slots", true},
	lacksDevice:  {"lacks a device of host_devices", "lack a device of host_devices", true},
	otherDevice:  {"has no such device", "have no such device", false},
	notChosen:    {"has no such device (set device: cpu to use it)", "have no such device (set device: cpu to use them)", false},
	unlabelled:   {"does not match the selector", "do not match the selector", false},
	unknown:      {"has never joined", "have never joined", true},
}

// candidate is a node, and what a request needs of it.
type candidate struct {
	*node
	need  int
	exact []int // the very slots, if the request names devices
}

// claim is what a waiting run must reserve. Reservations are counts, so only a whole node is sure to hold certain devices.
func (n candidate) claim() int {
	if n.exact != nil {
		return n.capacity
	}
	return n.need
}

// survey sorts the nodes that a request may use by their standing.
type survey struct {
	request *Request
	now     time.Time
	device  spec.DeviceKind
	nodes   [standings][]candidate
	// usable lists the nodes that would fit if they were empty.
	usable []candidate
	all    []candidate
}

// survey sorts the nodes for a request. The result is valid until the next call, which reuses its lists.
func (c *cluster) survey(r *Request) *survey {
	s := &c.latest
	s.request = r
	s.now = c.Now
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
		for i := range c.nodes {
			candidates = append(candidates, candidate{node: &c.nodes[i], need: r.Spec.RanksPerNode})
		}
	}
	if s.device == spec.DeviceAuto {
		s.device = autoDevice(r.Spec, candidates)
	}
	var endsBy time.Time
	if lasts := lasts(r.Spec); lasts > 0 {
		endsBy = c.Now.Add(lasts)
	}
	for _, n := range candidates {
		standing := s.standingOf(n, endsBy)
		s.nodes[standing] = append(s.nodes[standing], n)
	}
	s.all = candidates
	s.usable = s.usable[:0]
	for _, standing := range []standing{fits, busy, heldBack} {
		s.usable = append(s.usable, s.nodes[standing]...)
	}
	return s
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

func (s *survey) standingOf(n candidate, endsBy time.Time) standing {
	wants := s.request.Spec
	wrongDevice := s.device != spec.DeviceCPU && n.Device != s.device
	switch {
	case len(wants.Selector) > 0 && !spec.Selects(wants.Selector, n.Labels):
		return unlabelled
	case wrongDevice && wants.Device == spec.DeviceAuto:
		return notChosen
	case wrongDevice:
		return otherDevice
	case n.Slots < n.need:
		return tooSmall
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
	case len(n.free) < n.need || slices.ContainsFunc(n.exact, func(slot int) bool { return !slices.Contains(n.free, slot) }):
		return busy
	case n.available(endsBy) < n.need:
		return heldBack
	default:
		return fits
	}
}

// explainSoon says that the request waits only for runs that are ending.
func (s *survey) explainSoon() string { return s.wanted() + "the runs in its way are stopping" }

func (s *survey) wanted() string {
	unit := map[spec.DeviceKind]string{spec.DeviceCPU: "slot", spec.DeviceCUDA: "GPU", spec.DeviceROCm: "ROCm GPU", spec.DeviceAscend: "Ascend NPU"}[s.device]
	wants := s.request.Spec
	if len(wants.HostSlots) > 0 {
		return fmt.Sprintf("waiting for %s with %s in all: ", spec.Count(wants.Nodes, "node"), spec.Count(wants.Ranks(), "free "+unit))
	}
	return fmt.Sprintf("waiting for %s with %s: ", spec.Count(wants.Nodes, "node"), spec.Count(wants.RanksPerNode, "free "+unit))
}

// explain says why the request waits, as in "waiting for 4 nodes with 8 free
// GPUs: 2 fit, 1 is busy, 1 is drained (node-7: Xid 79)".
func (s *survey) explain() string {
	if s.request.NotBefore.After(s.now) {
		return "" // the reason for its restart stands
	}
	var parts []string
	possible := 0
	for i, nodes := range s.nodes {
		if len(nodes) == 0 {
			continue
		}
		words := wordings[i]
		part := fmt.Sprintf("%d %s", len(nodes), words.several)
		if len(nodes) == 1 {
			part = "1 " + words.one
		}
		if words.example {
			part += " (" + nodes[0].example(standing(i)) + ")"
		}
		parts = append(parts, part)
		if standing(i) < tooSmall {
			possible += len(nodes)
		}
	}
	wanted := s.wanted()
	switch {
	case len(parts) == 0:
		return wanted + "no worker has joined; start one with `ringside worker`"
	case possible < s.request.Spec.Nodes:
		return wanted + strings.Join(parts, ", ") + "; it can never fit on the known nodes, so join more or ask for less"
	default:
		return wanted + strings.Join(parts, ", ")
	}
}

func (n *node) example(s standing) string {
	text := n.Name
	if s == tooSmall {
		text += fmt.Sprintf(" has %d", n.Slots)
	}
	if n.Reason != "" {
		text += ": " + n.Reason
	}
	return text
}
