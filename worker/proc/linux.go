//go:build linux

package proc

import (
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// openPath opens a file without reading it, which needs no permission on the file.
const openPath = unix.O_PATH

// sigwaitCall is the number of the system call behind sigwait.
const sigwaitCall = unix.SYS_RT_SIGTIMEDWAIT

// Supported says why this package cannot work here, or is nil.
func Supported() error { return nil }

// BecomeSubreaper makes this process the parent of every descendant that is orphaned.
func BecomeSubreaper() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// SignalMainThread signals the process's first thread, and no other. It does nothing if the process has ended.
func (id ID) SignalMainThread(signal syscall.Signal) {
	if _, alive := id.Now(); alive {
		_ = unix.Tgkill(id.PID, id.PID, signal) // it may have ended since
	}
}

// TieToParent has a child killed if this process dies. The kernel ties it to a thread, so
// the caller starts it on this goroutine, and calls release after its end.
func TieToParent(child *syscall.SysProcAttr) (release func()) {
	runtime.LockOSThread()
	child.Pdeathsig = syscall.SIGKILL
	return runtime.UnlockOSThread
}
