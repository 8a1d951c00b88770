package worker

import (
	"fmt"
	"maps"

	"ringside/hardware/nvidia"
	"ringside/spec"
)

// findForeignProcesses withholds each GPU that has a process on it while no run of ours holds it.
// It goes by slots, because NVML's process ids mean nothing inside a container.
func (w *worker) findForeignProcesses(driver *nvidia.Driver) {
	ours := w.slotsInUse()
	processes := make([][]int, len(w.hello.Devices))
	for slot, device := range w.hello.Devices {
		processes[slot] = driver.Processes(device)
	}
	maps.Copy(ours, w.slotsInUse())
	var findings []spec.Finding
	for slot, device := range w.hello.Devices {
		if pids := processes[slot]; len(pids) > 0 && !ours[slot] {
			findings = append(findings, spec.Finding{
				Code: spec.FindingForeignProcess, Detail: fmt.Sprintf("GPU %d is in use by process %d, which is not Ringside's", device.Index, pids[0]),
				Advice: "End that process. The GPU is offered again within seconds.", Slot: &slot,
			})
		}
	}
	w.setFindings("processes", findings)
}

func (w *worker) slotsInUse() map[int]bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	slots := map[int]bool{}
	for _, allocation := range w.allocations {
		for _, slot := range allocation.Slots() {
			slots[slot] = true
		}
	}
	return slots
}
