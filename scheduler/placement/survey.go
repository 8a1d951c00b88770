package placement

import (
	"fmt"
	"strings"

	"ringside/spec"
)

// standing is what one node is to one request.
type standing int

const (
	fits standing = iota
	busy
	heldBack
	drained
	disconnected
	lost
	tooSmall
	noGPU
	notChosen // a CPU node, passed over by device: auto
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
	drained:      {"is drained", "are drained", true},
	disconnected: {"is not connected", "are not connected", true},
	lost:         {"is lost", "are lost", true},
	tooSmall:     {"has too few slots", "have too few slots", true},
	noGPU:        {"has no GPU", "have no GPU", false},
	notChosen:    {"has no GPU (set device: cpu to use it)", "have no GPU (set device: cpu to use them)", false},
	unlabelled:   {"does not match the selector", "do not match the selector", false},
	unknown:      {"has never joined", "have never joined", true},
}

// survey sorts the nodes that a request may use by their standing.
type survey struct {
	request Request
	device  spec.DeviceKind
	nodes   [standings][]*node
}

func (c *cluster) survey(request Request) *survey {
	s := &survey{request: request, device: request.Device}
	candidates := c.nodes
	if len(request.Hosts) > 0 {
		candidates = nil
		for _, host := range request.Hosts {
			if n := c.byName[host]; n != nil {
				candidates = append(candidates, n)
			} else {
				s.nodes[unknown] = append(s.nodes[unknown], &node{Node: Node{Name: host}})
			}
		}
	}
	if s.device == spec.DeviceAuto {
		// GPU nodes count even when busy or broken: a run that could have been
		// meant for them waits, and never slips onto the CPU.
		s.device = spec.DeviceCPU
		for _, n := range candidates {
			if n.Device == spec.DeviceCUDA && spec.Selects(request.Selector, n.Labels) {
				s.device = spec.DeviceCUDA
				break
			}
		}
	}
	for _, n := range candidates {
		standing := s.standingOf(n)
		s.nodes[standing] = append(s.nodes[standing], n)
	}
	return s
}

func (s *survey) standingOf(n *node) standing {
	need, wrongDevice := s.request.SlotsPerNode, s.device == spec.DeviceCUDA && n.Device != spec.DeviceCUDA
	switch {
	case !spec.Selects(s.request.Selector, n.Labels):
		return unlabelled
	case wrongDevice && s.request.Device == spec.DeviceAuto:
		return notChosen
	case wrongDevice:
		return noGPU
	case n.Slots < need:
		return tooSmall
	case n.State == spec.NodeLost:
		return lost
	case n.State == spec.NodeDrained:
		return drained
	case !n.Connected:
		return disconnected
	case len(n.Free) >= need:
		return fits
	case len(n.Free)+n.held >= need:
		return heldBack
	default:
		return busy
	}
}

// explain says why the request waits, as in "waiting for 4 nodes with 8 free
// GPUs: 2 fit, 1 is busy, 1 is drained (node-7: Xid 79)".
func (s *survey) explain() string {
	unit := "free slot"
	if s.device == spec.DeviceCUDA {
		unit = "free GPU"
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
	wanted := fmt.Sprintf("waiting for %s with %s: ", spec.Count(s.request.Nodes, "node"), spec.Count(s.request.SlotsPerNode, unit))
	switch {
	case len(parts) == 0:
		return wanted + "no worker has joined; start one with `ringside worker`"
	case possible < s.request.Nodes:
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
