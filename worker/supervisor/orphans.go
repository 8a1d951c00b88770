package supervisor

import (
	"context"
	"syscall"
	"time"

	"ringside/worker/proc"
)

// KillOrphans ends what a dead supervisor left: the processes that it recorded,
// those with marker (NAME=VALUE) in their environment, and the descendants of both.
func KillOrphans(ctx context.Context, state State, marker string) error {
	known := map[proc.ID]bool{}
	if state.Header != nil && state.Header.Boot == proc.BootID() {
		for _, p := range state.Processes {
			known[p.Identity] = true
		}
	}
	// A process shows no environment while it executes a new program, so one
	// empty search proves nothing.
	emptySearches := 0
	for pause := firstKillPause; ; pause = min(2*pause, lastKillPause) {
		orphans, err := proc.Family(func(p proc.Process) bool { return known[p.ID] || p.HasVariable(marker) })
		for _, p := range orphans {
			known[p.ID] = true
			p.Signal(syscall.SIGKILL)
		}
		if len(orphans) > 0 || err != nil {
			emptySearches = 0
		} else {
			emptySearches++
		}
		if emptySearches == 2 {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
