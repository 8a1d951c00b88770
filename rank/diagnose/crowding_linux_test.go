package diagnose

import (
	"os"
	"testing"

	"ringside/internal/testenv"
)

func TestWaitingForACoreIsMeasured(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/proc/thread-self/schedstat"); err != nil {
		t.Skip("this kernel keeps no scheduler statistics")
	}
	crowd := watchCrowding()
	defer crowd.close()
	before := crowd.seconds()
	// Each poll sleeps, and the thread then waits in the run queue, however briefly.
	testenv.Eventually(t, "the thread has waited for a core", func() bool { return crowd.seconds() > before })
}
