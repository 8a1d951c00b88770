package diagnose

import (
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// currentThread is the calling thread's entry in /proc.
func currentThread() (procfs.Proc, error) {
	self, err := procfs.Self()
	if err != nil {
		return procfs.Proc{}, err
	}
	return self.Thread(unix.Gettid())
}
