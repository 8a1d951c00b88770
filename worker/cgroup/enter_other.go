//go:build !linux

package cgroup

import "syscall"

// Enter does nothing here.
func (*Group) Enter(*syscall.SysProcAttr) {}
