package proc

import (
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// WithoutSyslog calls start on a thread whose children don't inherit CAP_SYSLOG, which is the worker's for the kernel's log alone.
func WithoutSyslog(start func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_LOWER, unix.CAP_SYSLOG, 0, 0) // only a kernel without ambient capabilities refuses
	return start()
}

// ChildrenMayLockMemory reports whether a child with this process's account gets CAP_IPC_LOCK.
func ChildrenMayLockMemory() bool {
	// Inside a user namespace the capability does not lift the limit.
	if ids, err := os.ReadFile("/proc/self/uid_map"); err == nil && !slices.Equal(strings.Fields(string(ids)), []string{"0", "0", "4294967295"}) {
		return false
	}
	ambient, _ := unix.PrctlRetInt(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_IS_SET, unix.CAP_IPC_LOCK, 0, 0)
	bounding, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, unix.CAP_IPC_LOCK, 0, 0, 0)
	return ambient == 1 || os.Geteuid() == 0 && bounding == 1
}
