package supervisor

import (
	"fmt"
	"os"
	"strings"
	"syscall"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/cgroup"
)

// oomKills is how many processes the kernel has killed for lack of memory, in any cgroup.
func oomKills() (kills int) {
	stats, _ := os.ReadFile("/proc/vmstat")
	_, count, _ := strings.Cut(string(stats), "\noom_kill ")
	_, _ = fmt.Sscan(count, &kills) // an old kernel does not count
	return kills
}

// oomKillsSince counts the kills since a child started, unless a cgroup shows that they were all of other runs.
func (s *supervisor) oomKillsSince(c *child) int {
	kills := oomKills() - c.oomKills
	if kills > 0 && !s.limiter.escaped.Load() && cgroup.Spared(s.limiter.Cgroup) {
		return 0
	}
	return kills
}

// explainKill recognises the out-of-memory killer, given its kills while a process ran. A launcher
// passes its child's SIGKILL on as an exit code, or in its last lines.
func explainKill(exit *wire.Exit, lastLines string, kills int) *spec.Cause {
	mentionsKill := strings.Contains(lastLines, "SIGKILL") || strings.Contains(lastLines, "Killed")
	killed := exit.Code == 128+int(syscall.SIGKILL) || exit.Code != 0 && mentionsKill
	if !killed || exit.Stopped || kills == 0 {
		return nil
	}
	return &spec.Cause{
		Code:     spec.CauseHostOOM,
		Evidence: fmt.Sprintf("it ended by a SIGKILL that Ringside did not send, and the kernel counted %s meanwhile", spec.Count(kills, "out-of-memory kill")),
		Advice:   "The node ran out of memory. Use fewer data loader workers or ranks on each node, or load less data at once.",
	}
}
