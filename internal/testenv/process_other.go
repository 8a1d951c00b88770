//go:build !linux

package testenv

import "syscall"

// DieWithUs does nothing here: only Linux can tie a child to its parent.
func DieWithUs(syscall.Signal) *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
