package proc

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Bound calls start on a thread that is pinned to some CPUs and prefers one NUMA node's memory. Its children inherit both.
func Bound(cpus []int, node int, start func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		var set unix.CPUSet
		for _, cpu := range cpus {
			set.Set(cpu)
		}
		if err := unix.SchedSetaffinity(0, &set); err != nil {
			result <- fmt.Errorf("bind to the CPUs %v: %w", cpus, err)
			return
		}
		var nodes [16]uint64
		if node >= 0 && node < len(nodes)*64 {
			nodes[node/64] = 1 << (node % 64)
			// Containers often forbid this call. Memory then comes from the node of the CPUs anyway.
			_, _, _ = unix.Syscall(unix.SYS_SET_MEMPOLICY, unix.MPOL_PREFERRED, uintptr(unsafe.Pointer(&nodes)), uintptr(len(nodes)*64))
		}
		result <- start()
	}()
	return <-result
}
