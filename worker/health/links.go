package health

import (
	"fmt"
	"slices"

	"ringside/spec"
	"ringside/verdict"
)

// compareLinks compares each GPU's NVLinks and PCIe lanes with its baseline, and with its siblings'. The findings are by slot.
func (m *Monitor) compareLinks(states []verdict.GPUState) [][]spec.Finding {
	best := m.raiseBaseline(func(b baseline) {
		for slot, state := range states {
			before := b.GPUs[m.Devices[slot].BusID]
			b.GPUs[m.Devices[slot].BusID] = gpuBaseline{NVLinks: max(before.NVLinks, state.NVLinksUp), PCIeWidth: max(before.PCIeWidth, state.PCIeWidth)}
		}
	})
	findings := make([][]spec.Finding, len(states))
	settled := !m.justBooted()
	switched := slices.ContainsFunc(states, func(s verdict.GPUState) bool { return s.Switched })
	for slot, state := range states {
		if state.Lost || state.Partial || len(state.Values) == 0 {
			continue
		}
		device := m.Devices[slot]
		width := max(best.GPUs[device.BusID].PCIeWidth, m.usual(slot, states, func(s verdict.GPUState) int { return s.PCIeWidth }))
		if state.PCIeWidth > 0 && state.PCIeWidth < width {
			findings[slot] = append(findings[slot], verdict.GPUFinding(device, spec.FindingPCIeNarrow, fmt.Sprintf("has a PCIe link of x%d, and should have x%d", state.PCIeWidth, width),
				"Some GPUs narrow their link while idle; `ringside diagnose` measures it under load. If it is slow there, reseat the GPU or its riser."))
		}
		links := best.GPUs[device.BusID].NVLinks
		if state.NVLinksUp > 0 || switched { // a card with no bridge may sit beside two that have one
			links = max(links, m.usual(slot, states, func(s verdict.GPUState) int { return s.NVLinksUp }))
		}
		explained := state.MIG || state.FabricFault != ""
		if state.NVLinksUp < links && settled && !explained {
			findings[slot] = append(findings[slot], verdict.GPUFinding(device, spec.FindingNVLinkDown, fmt.Sprintf("has %d of %d NVLinks up", state.NVLinksUp, links),
				"Reset the GPUs or reboot the node, and then resume it. If a link stays down, have the GPU and its board checked."+adviceBaseline))
		}
	}
	return findings
}

// usual is the upper median of a count among the node's GPUs of one model.
func (m *Monitor) usual(slot int, states []verdict.GPUState, count func(verdict.GPUState) int) int {
	var counts []int
	for sibling, state := range states {
		if m.Devices[sibling].Name == m.Devices[slot].Name {
			counts = append(counts, count(state))
		}
	}
	slices.Sort(counts)
	return counts[len(counts)/2]
}
