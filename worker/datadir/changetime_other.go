//go:build !linux

package datadir

import "syscall"

// changeTime is not needed where no worker runs.
func changeTime(*syscall.Stat_t) int64 { return 0 }
