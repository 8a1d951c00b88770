package attempt

import (
	"io/fs"
	"os"
	"time"
)

// lingerTime covers the end of a short step, and the probes' next report.
const lingerTime = 2500 * time.Millisecond

// hasProbes reports whether any process has started its probe.
func (a *Allocation) hasProbes() bool {
	states, _ := fs.Glob(os.DirFS(a.path(probeFolder)), "*.json") // The pattern is valid.
	return len(states) > 0
}

// linger lets the ranks be stopped once their probes have had time to report. After SIGTERM they report no more.
func (a *Allocation) linger() {
	select {
	case <-time.After(lingerTime):
	case <-a.assigned.Done():
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stop()
}
