package host

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// The sockets never block, so these calls bypass Go's scheduler. It would mistake a
// long copy for a blocked call, and start another thread on a rank's core.

func writeBoth(fd int, head, body []byte) (int, error) { return both(unix.SYS_WRITEV, fd, head, body) }
func readBoth(fd int, head, body []byte) (int, error)  { return both(unix.SYS_READV, fd, head, body) }

func both(call uintptr, fd int, head, body []byte) (int, error) {
	parts := [...]unix.Iovec{{Base: unsafe.SliceData(head)}, {Base: unsafe.SliceData(body)}}
	parts[0].SetLen(len(head))
	parts[1].SetLen(len(body))
	n, _, errno := unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&parts)), uintptr(len(parts)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
