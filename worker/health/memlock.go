package health

import (
	"fmt"

	"golang.org/x/sys/unix"

	"ringside/hardware/rdma"
	"ringside/spec"
	"ringside/worker/proc"
)

// CheckMemlock finds a limit on locked memory that would keep this process's ranks from using RDMA.
// CAP_IPC_LOCK lifts the limit, but ranks that get another account lose it.
func CheckMemlock(root string, runAs bool) []spec.Finding {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || limit.Cur == unix.RLIM_INFINITY || !rdma.Present(root) {
		return nil
	}
	detail := fmt.Sprintf("ranks may lock only %d KiB of memory, which is too little for RDMA", limit.Cur>>10)
	if proc.ChildrenMayLockMemory() {
		if !runAs {
			return nil
		}
		detail += "; under --run-as they don't keep CAP_IPC_LOCK"
	}
	return []spec.Finding{{Code: spec.CauseRDMAMemlock, Detail: detail,
		Advice: "Start the worker with `ulimit -l unlimited`, LimitMEMLOCK=infinity in systemd, or --ulimit memlock=-1 in Docker."}}
}
