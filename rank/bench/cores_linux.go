package bench

import (
	"os"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"ringside/wire"
)

// bindProcess pins this process to its rank's subset of the allowed cores. A failure
// only makes the sweep noisier, so it is not reported.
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
	for _, core := range coresFor(cores, job.Rank, job.Spec.Ranks(), job.Spec.RanksPerNode) {
		set.Set(core)
	}
	// A new thread inherits its parent's affinity. The second pass catches threads created during the first.
	for range 2 {
		threads, _ := procfs.AllThreads(os.Getpid())
		for _, thread := range threads {
			_ = unix.SchedSetaffinity(thread.PID, &set)
		}
	}
}
