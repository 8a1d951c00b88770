// Package cputime measures work by the processor time that it uses, so a paused process or a busy machine adds nothing.
package cputime

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// Of calls work, and returns the processor time that it used. Goroutines that it starts are not counted.
func Of(work func()) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	began := threadTime()
	work()
	return threadTime() - began
}

func threadTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // Linux and macOS both have this clock
	return time.Duration(now.Nano())
}
