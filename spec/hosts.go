package spec

import (
	"cmp"
	"fmt"
	"slices"
)

// Ranks is the number of ranks that take a slot, in the whole run.
func (s *Spec) Ranks() int { return s.RanksBefore(max(s.Nodes, len(s.HostSlots))) }

// QuotaSlots is what the run counts against its user's quota and fair share: a slot for each rank, readers included.
func (s *Spec) QuotaSlots() int { return s.Ranks() + s.Nodes*s.ReadersPerNode }

// RanksBefore is the number of such ranks on the run's first nodes.
func (s *Spec) RanksBefore(nodes int) int {
	if len(s.HostSlots) == 0 {
		return nodes * s.RanksPerNode
	}
	ranks := 0
	for _, slots := range s.HostSlots[:min(nodes, len(s.HostSlots))] {
		ranks += slots
	}
	return ranks
}

// Admits reports whether hosts, exclude and selector let the run use a node.
func (s *Spec) Admits(node string, labels map[string]string) bool {
	if slices.Contains(s.Exclude, node) {
		return false
	}
	return (len(s.Hosts) == 0 || slices.Contains(s.Hosts, node)) && Selects(s.Selector, labels)
}

// Selects reports whether labels has every label of selector.
func Selects(selector, labels map[string]string) bool {
	for key, want := range selector {
		if value, ok := labels[key]; !ok || value != want {
			return false
		}
	}
	return true
}

func (s *Spec) fillHostDefaults() {
	if len(s.HostSlots) == 0 {
		for _, devices := range s.HostDevices {
			s.HostSlots = append(s.HostSlots, len(devices))
		}
	}
	if len(s.HostSlots) > 0 {
		s.RanksPerNode = cmp.Or(s.RanksPerNode, slices.Max(s.HostSlots))
	}
	s.Nodes = cmp.Or(s.Nodes, len(s.Hosts), 1)
	s.RanksPerNode = cmp.Or(s.RanksPerNode, 1)
}

func (s *Spec) validateHosts(p *problems) {
	if len(s.Hosts) > 0 && len(s.Hosts) != s.Nodes {
		p.add("nodes", "is %d but hosts names %d; remove nodes, or make them agree", s.Nodes, len(s.Hosts))
	}
	seen := map[string]bool{}
	for i, host := range s.Hosts {
		field := fmt.Sprintf("hosts[%d]", i)
		switch {
		case !ValidNodeName(host):
			p.add(field, "%q is not a node's name; use %s", host, NodeNameRule)
		case seen[host]:
			p.add(field, "repeats %s; name each node once, and set ranks_per_node or host_slots", host)
		}
		seen[host] = true
	}
	switch {
	case len(s.HostDevices) > 0 && len(s.HostDevices) != len(s.Hosts):
		p.add("host_devices", "has %d entries but hosts names %d; give one for each host", len(s.HostDevices), len(s.Hosts))
	case len(s.HostSlots) == 0:
	case len(s.HostSlots) != len(s.Hosts):
		p.add("host_slots", "has %d entries but hosts names %d; give one for each host", len(s.HostSlots), len(s.Hosts))
	case s.RanksPerNode != slices.Max(s.HostSlots):
		p.add("ranks_per_node", "is %d but the hosts have up to %d slots; remove it", s.RanksPerNode, slices.Max(s.HostSlots))
	default:
		for i, devices := range s.HostDevices {
			distinct := len(slices.Compact(slices.Sorted(slices.Values(devices))))
			if distinct == 0 || distinct != len(devices) || distinct != s.HostSlots[i] {
				p.add(fmt.Sprintf("host_devices[%d]", i), "must list one device for each of the host's ranks, and none twice")
			}
		}
	}
}

// RanksOn is the number of ranks, readers aside, on the node in a place of the run.
func (s *Spec) RanksOn(place int) int {
	if place < len(s.HostSlots) {
		return s.HostSlots[place]
	}
	return s.RanksPerNode
}
