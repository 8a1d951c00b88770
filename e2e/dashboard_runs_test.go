package e2e

import (
	"testing"

	"ringside/internal/testcluster"
)

func TestDashboardSaysWhichPassAttemptAndRunItShows(t *testing.T) {
	t.Parallel()
	b := needBrowser(t)
	c := testcluster.Start(t, testcluster.Options{Workers: 1, Slots: 2})
	wantPassed(t, b.start(c.Machine, "runs.js", c.URL+"/runs"))
}
