package e2e

import (
	"testing"

	"ringside/internal/testcluster"
)

func TestDashboardKeepsDraftsAndShowsEveryRefusal(t *testing.T) {
	t.Parallel()
	b := needBrowser(t)
	c := testcluster.Start(t, testcluster.Options{})
	wantPassed(t, b.start(c.Machine, "submit.js", c.URL))
}
