//go:build !linux

package proc

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
)

const (
	openPath    = os.O_RDONLY
	sigwaitCall = -1
)

// Supported says why this package cannot work here, or is nil.
func Supported() error {
	return fmt.Errorf("workers run on Linux only, and this is %s; the client commands work here", runtime.GOOS)
}

// BecomeSubreaper needs Linux.
func BecomeSubreaper() error { return Supported() }

// SignalMainThread does nothing here.
func (ID) SignalMainThread(syscall.Signal) {}

// Bound needs Linux.
func Bound([]int, int, func() error) error { return Supported() }

// TieToParent does nothing here.
func TieToParent(*syscall.SysProcAttr) (release func()) { return func() {} }

// WithoutSyslog only calls start here.
func WithoutSyslog(start func() error) error { return start() }

// ChildrenMayLockMemory needs Linux.
func ChildrenMayLockMemory() bool { return false }

// AsAccount needs Linux.
func AsAccount(*syscall.Credential, func()) error { return Supported() }
