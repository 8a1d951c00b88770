package proc

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// WithoutSyslog calls start on a thread whose children don't inherit CAP_SYSLOG, which only the worker needs, to read the kernel's log.
func WithoutSyslog(start func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if held, _ := unix.PrctlRetInt(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_IS_SET, unix.CAP_SYSLOG, 0, 0); held != 1 {
		return start()
	}
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_LOWER, unix.CAP_SYSLOG, 0, 0); err != nil {
		return fmt.Errorf("drop CAP_SYSLOG: %w", err)
	}
	// The thread may later start one of the operator's check scripts, which keep it.
	defer unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, unix.CAP_SYSLOG, 0, 0) //nolint:errcheck // it was ours a moment ago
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
