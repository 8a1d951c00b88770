package bench

import (
	"fmt"

	"github.com/shirou/gopsutil/v4/mem"

	"ringside/spec"
)

// checkHostMemory refuses buffers that fit for one CPU rank but not for all ranks on
// the node. Each allocation would succeed, and the OOM killer would strike on first use.
func (r *runner) checkHostMemory(largest int) error {
	if r.Device.Info().Kind != spec.DeviceCPU {
		return nil
	}
	local := r.Job.Spec.RanksPerNode
	need := 2 * uint64(largest) * uint64(local)
	// Compare with total memory, because available memory shrinks as the other ranks allocate.
	if host, err := mem.VirtualMemory(); err == nil && need > host.Total {
		return &spec.Cause{
			Code:     spec.CauseHostOOM,
			Evidence: fmt.Sprintf("at ranks_per_node %d that is %d MiB, and the node has %d MiB", local, need>>20, host.Total>>20),
		}
	}
	return nil
}
