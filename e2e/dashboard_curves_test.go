package e2e

import (
	"testing"

	"ringside/internal/testcluster"
)

func TestDashboardChartsHoldToTheReportedPoints(t *testing.T) {
	t.Parallel()
	b := needBrowser(t)
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	wantPassed(t, b.start(c.Machine, "curves.js", c.URL))
}
