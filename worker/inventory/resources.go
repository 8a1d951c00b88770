package inventory

import (
	"runtime"

	"github.com/shirou/gopsutil/v4/mem"

	"ringside/spec"
	"ringside/worker/cgroup"
)

// The system and the worker keep one core in 16 and a twentieth of the memory, within these bounds.
const (
	mostReservedCPUs    = 4
	leastReservedMemory = 256 << 20
	mostReservedMemory  = 16 << 30
)

// Resources is the cores and memory that runs may have: what this process's affinity
// and cgroups allow, less a reserve. Its memory is 0 if the machine does not tell.
func Resources() spec.Resources {
	machine := spec.Resources{CPUs: runtime.NumCPU()}
	if memory, err := mem.VirtualMemory(); err == nil {
		machine.Memory = spec.Memory(memory.Total)
	}
	return offer(machine, cgroup.Ceiling())
}

func offer(machine, ceiling spec.Resources) spec.Resources {
	if ceiling.CPUs > 0 {
		machine.CPUs = min(machine.CPUs, ceiling.CPUs)
	}
	if ceiling.Memory > 0 {
		machine.Memory = min(machine.Memory, ceiling.Memory)
	}
	reserved := min(max(machine.Memory/20, leastReservedMemory), mostReservedMemory, machine.Memory/2)
	return spec.Resources{
		CPUs:   machine.CPUs - min(machine.CPUs/16, mostReservedCPUs),
		Memory: (machine.Memory - reserved) / spec.MinMemory * spec.MinMemory,
	}
}
