package scheduler

import (
	"math/rand/v2"
	"slices"

	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// layOut describes a command's attempt for its workers.
func layOut(s *spec.Spec, d placement.Decision, nodes []*store.Node, ports *ports) *wire.Layout {
	layout := &wire.Layout{MasterAddr: nodes[0].Address, Ports: 1}
	trainersAt := map[string]int{}
	for place, node := range nodes {
		slots := d.Allocations[place].Slots
		ranks := s.RanksOn(place)
		layout.Nodes = append(layout.Nodes, node.Name)
		layout.Slots = append(layout.Slots, ranks)
		if len(s.Profiles) > 0 || s.Launch == spec.LaunchLeader {
			layout.Addresses = append(layout.Addresses, node.Address)
		}
		if s.HasProfile(spec.ProfilePaddle) {
			trainersAt[node.Address] += ranks
			layout.Ports = max(layout.Ports, 1+trainersAt[node.Address])
		}
		if s.HasProfile(spec.ProfileMindSpore) {
			devices := make([]spec.Device, ranks)
			for i := range devices {
				devices[i].Index = i // for ranks without slots
			}
			for i, slot := range slots {
				devices[i].Index = slot
				if d.Device != spec.DeviceCPU && slot < len(node.Devices) {
					devices[i] = spec.Device{Index: node.Devices[slot].Index, Address: node.Devices[slot].Address}
				}
			}
			layout.Devices = append(layout.Devices, devices)
		}
	}
	layout.MasterPort = ports.take(layout.Ports)
	return layout
}

// Ports come from below Linux's ephemeral range, where no outgoing connection can take one first.
const firstPort, portCount = 20000, 9000

// ports marks those that attempts have. Nodes can share a host, so ports are
// kept apart across the whole cluster while there are enough.
type ports [portCount]bool

func (v *view) portsInUse() *ports {
	var used ports
	for _, t := range v.runs {
		if t.Attempt != nil && t.Attempt.Ports > 0 {
			used.mark(t.Attempt.MasterPort-firstPort, t.Attempt.Ports)
		}
	}
	return &used
}

func (p *ports) mark(offset, count int) {
	for i := offset; i < min(offset+count, portCount); i++ {
		p[i] = true
	}
}

// take returns the first of count ports in a row.
func (p *ports) take(count int) int {
	count = min(count, portCount)
	starts := portCount - count + 1
	offset := rand.IntN(starts)
	for tries := 0; tries < starts && slices.Contains(p[offset:offset+count], true); tries++ {
		offset = (offset + 1) % starts
	}
	p.mark(offset, count)
	return firstPort + offset
}
