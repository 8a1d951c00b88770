package health

import (
	"fmt"
	"maps"
	"slices"

	"ringside/hardware/rdma"
	"ringside/spec"
)

func (m *Monitor) samplePorts(readings map[string]float64) (findings []spec.Finding) {
	ports := rdma.Ports(m.Root)
	for _, port := range ports {
		readings[spec.TelemetryPortUp+":"+port.Name()] = 0
		if port.Active {
			readings[spec.TelemetryPortUp+":"+port.Name()] = 1
		}
		count, known := port.Errors()
		if !known {
			continue
		}
		readings[spec.TelemetryPortErrors+":"+port.Name()] = count
		if m.portErrors.rose(port.Name(), count) {
			findings = append(findings, spec.Finding{Code: spec.FindingPortErrors, Detail: "the error counters of port " + port.Name() + " are rising",
				Advice: "Run `ringside diagnose`. If the node is slow, reseat or replace that port's cable."})
		}
	}
	return append(findings, m.comparePorts(ports)...)
}

// comparePorts compares each port with its baseline. A port that was never active is taken as uncabled, and not as faulty.
func (m *Monitor) comparePorts(ports []rdma.Port) (findings []spec.Finding) {
	active := map[string]rdma.Port{}
	best := m.raiseBaseline(func(b baseline) {
		for _, port := range ports {
			if port.Active && !port.Virtual() {
				active[port.Place()] = port
				b.Ports[port.Place()] = portBaseline{Name: port.Name(), Gbps: max(port.Gbps, b.Ports[port.Place()].Gbps)}
			}
		}
	})
	if m.justBooted() {
		return nil
	}
	for _, place := range slices.Sorted(maps.Keys(best.Ports)) {
		was := best.Ports[place]
		now, up := active[place]
		switch {
		case !up:
			findings = append(findings, spec.Finding{Code: spec.FindingPortDown, Detail: "port " + was.Name + " is no longer active",
				Advice: "Check its cable, its switch port and the subnet manager, and resume the node." + adviceBaseline})
		case now.Gbps > 0 && now.Gbps < was.Gbps:
			findings = append(findings, spec.Finding{Code: spec.FindingPortSlow, Detail: fmt.Sprintf("port %s runs at %g Gb/s, and ran at %g before", was.Name, now.Gbps, was.Gbps),
				Advice: "Reseat or replace its cable, check its switch port, and resume the node." + adviceBaseline})
		}
	}
	return findings
}
