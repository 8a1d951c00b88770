package testenv

import "syscall"

// DieWithUs sends a child a signal when the test process ends, however it ends.
func DieWithUs(signal syscall.Signal) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: signal}
}
