package supervisor

import (
	"slices"
	"syscall"

	"ringside/worker/proc"
)

// containerServers finds the processes that only SIGKILL may reach, so that a rank in an image hears SIGTERM once
// and keeps its files while it saves. The other members of their groups have to be signalled one by one.
func containerServers(family []proc.Process, signals []syscall.Signal) (pids, groups map[int]bool) {
	if slices.Contains(signals, syscall.SIGKILL) {
		return nil, nil
	}
	pids = map[int]bool{}
	groups = map[int]bool{}
	for _, p := range family {
		if p.ServesContainer() {
			pids[p.PID] = true
			groups[p.Group] = true
		}
	}
	return pids, groups
}
