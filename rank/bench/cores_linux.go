package bench

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"ringside/wire"
)

// bindProcess keeps this process to its rank's share of the cores that it may use.
// Where it cannot, the sweep is only less steady, so it reports no error.
func bindProcess(job *wire.Job) {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		return
	}
	var cores []int
	for core, count := 0, set.Count(); len(cores) < count; core++ {
		if set.IsSet(core) {
			cores = append(cores, core)
		}
	}
	set.Zero()
	for _, core := range shareOfCores(cores, job.Rank, job.Spec.Ranks(), job.Spec.RanksPerNode) {
		set.Set(core)
	}
	// A new thread takes after its parent. The second pass finds those made during the first.
	for range 2 {
		threads, _ := os.ReadDir("/proc/self/task")
		for _, thread := range threads {
			if id, err := strconv.Atoi(thread.Name()); err == nil {
				_ = unix.SchedSetaffinity(id, &set)
			}
		}
	}
}
