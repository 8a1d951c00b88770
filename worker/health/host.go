package health

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"
	"golang.org/x/sys/unix"

	"ringside/spec"
)

const leastDiskBytes = 64 << 20

// portErrorCounters are InfiniBand's, and then EFA's.
var portErrorCounters = []string{
	"counters/symbol_error", "counters/link_downed", "counters/link_error_recovery", "counters/port_rcv_errors",
	"counters/local_link_integrity_errors", "counters/excessive_buffer_overrun_errors",
	"hw_counters/rx_drops", "hw_counters/rdma_read_wr_err", "hw_counters/rdma_write_wr_err",
}

// host samples all but the GPUs.
type host struct {
	root, dataDir string
	busy, total   float64         // CPU seconds, at the last sample
	wasUp         map[string]bool // a port that never was is not cabled, and no fault
	errors        growth
}

// FreeBytes is the room that ordinary users have on a path's file system.
func FreeBytes(path string) (float64, error) {
	var fs unix.Statfs_t
	err := unix.Statfs(path, &fs)
	return float64(fs.Bavail) * float64(fs.Bsize), err
}

func (h *host) sample(readings map[string]float64) (findings []spec.Finding) {
	if times, _ := cpu.Times(false); len(times) > 0 {
		t := times[0]
		busy := t.User + t.Nice + t.System + t.Irq + t.Softirq + t.Steal
		total := busy + t.Idle + t.Iowait
		if h.total > 0 && total > h.total {
			readings[spec.TelemetryCPUUse] = float64(int(1000*min(max((busy-h.busy)/(total-h.total), 0), 1))) / 10
		}
		h.busy, h.total = busy, total
	}
	if memory, err := mem.VirtualMemory(); err == nil {
		readings[spec.TelemetryMemoryUsed] = float64(memory.Total - memory.Available)
	}
	if free, err := FreeBytes(filepath.Join(h.root, "dev/shm")); err == nil {
		readings[spec.TelemetryShmFree] = free
	}
	if free, err := FreeBytes(h.dataDir); err == nil {
		if readings[spec.TelemetryDiskFree] = free; free < leastDiskBytes {
			findings = append(findings, spec.Finding{Code: spec.FindingDiskFull, Detail: fmt.Sprintf("the disk of %s has under %d MiB free", h.dataDir, leastDiskBytes>>20),
				Advice: "Make room on it, and resume the node."})
		}
	}
	return append(findings, h.samplePorts(readings)...)
}

func (h *host) samplePorts(readings map[string]float64) (findings []spec.Finding) {
	if h.wasUp == nil {
		h.wasUp = map[string]bool{}
	}
	up := map[string]bool{}
	folders, _ := filepath.Glob(filepath.Join(h.root, "sys/class/infiniband/*/ports/*"))
	for _, folder := range folders {
		port := filepath.Base(filepath.Dir(filepath.Dir(folder))) + "/" + filepath.Base(folder)
		if state, err := os.ReadFile(filepath.Join(folder, "state")); err == nil { // as in "4: ACTIVE"
			if readings[spec.TelemetryPortUp+":"+port] = 0; strings.Contains(string(state), "ACTIVE") {
				readings[spec.TelemetryPortUp+":"+port], up[port], h.wasUp[port] = 1, true, true
			}
		}
		key := spec.TelemetryPortErrors + ":" + port
		for _, name := range portErrorCounters {
			text, _ := os.ReadFile(filepath.Join(folder, name)) // each driver has only some
			if count, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
				readings[key] += float64(count)
			}
		}
		if count, known := readings[key]; known && h.errors.rose(port, count) {
			findings = append(findings, spec.Finding{Code: spec.FindingPortErrors, Detail: "the error counters of port " + port + " are rising",
				Advice: "Run `ringside diagnose`. If the node is slow, reseat or replace that port's cable."})
		}
	}
	for _, port := range slices.Sorted(maps.Keys(h.wasUp)) {
		if !up[port] {
			findings = append(findings, spec.Finding{Code: spec.FindingPortDown, Detail: "port " + port + " is no longer active",
				Advice: "Check its cable, its switch port and the subnet manager, and resume the node."})
		}
	}
	return findings
}
