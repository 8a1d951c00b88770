package health

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"
	"golang.org/x/sys/unix"

	"ringside/spec"
)

const leastDiskBytes = 64 << 20

// linksSettle is how long after a boot ports and NVLinks may still be coming up.
const linksSettle = 3 * time.Minute

func (m *Monitor) justBooted() bool {
	text, err := os.ReadFile(filepath.Join(m.Root, "proc/uptime"))
	if err != nil {
		text, _ = os.ReadFile("/proc/uptime") // which in a container is the node's too
	}
	var seconds float64
	_, err = fmt.Sscan(string(text), &seconds)
	return err == nil && seconds < linksSettle.Seconds()
}

// host samples the processors, the memory and the disks.
type host struct {
	root, dataDir string
	busy, total   float64 // CPU seconds, at the last sample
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
		h.busy = busy
		h.total = total
	}
	if memory, err := mem.VirtualMemory(); err == nil {
		readings[spec.TelemetryMemoryUsed] = float64(memory.Total - memory.Available)
	}
	if free, err := FreeBytes(filepath.Join(h.root, "dev/shm")); err == nil {
		readings[spec.TelemetryShmFree] = free
	}
	if free, err := FreeBytes(h.dataDir); err == nil {
		readings[spec.TelemetryDiskFree] = free
		if free < leastDiskBytes {
			findings = append(findings, spec.Finding{Code: spec.FindingDiskFull, Detail: fmt.Sprintf("the disk of %s has under %d MiB free", h.dataDir, leastDiskBytes>>20),
				Advice: "Make room on it, and resume the node."})
		}
	}
	return findings
}
