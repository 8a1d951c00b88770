package e2e

import (
	"regexp"
	"syscall"
	"testing"

	"ringside/internal/testcluster"
	"ringside/spec"
)

var tableRow = regexp.MustCompile(`(?m)^ +(\d+) +\d+ +float +sum +-1(?: +[\d.]+){3} +0(?: +[\d.]+){3} +0$`)

func TestBenchPrintsAndStoresACheckedSweep(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{}, func(t *testing.T, c *testcluster.Cluster) {
		table := c.MustRun("bench", "all_reduce", "-b", "8", "-e", "64M", "-f", "2", "-c", "1", "-n", "20", "--nodes", "2")
		if rows := tableRow.FindAllStringSubmatch(table, -1); len(rows) != 24 || rows[23][1] != "67108864" {
			t.Errorf("want 24 rows with no wrong elements, got:\n%s", table)
		}
		wantText(t, table, "# Transport: cpu", "# Out of bounds values : 0 OK")

		sweeps := testcluster.Must(c.Client.Sweeps(c.Context(), "1"))(t).Sweeps
		if len(sweeps) != 1 || len(sweeps[0].Rows) != 24 || *sweeps[0].Ranks != 2 || *sweeps[0].Transport != spec.TransportHost || *sweeps[0].AvgBusBW <= 0 {
			t.Fatalf("stored %+v", sweeps)
		}
	})
}

func TestBenchPrintsRowsAsTheyComeAndCtrlCCancels(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{})
	bench := c.Start("bench", "all_reduce", "-b", "8", "-e", "1M", "-f", "2", "-N", "100000", "--nodes", "2")
	bench.Await(tableRow.String())
	bench.Signal(syscall.SIGINT)
	if code := bench.Wait(); code != 1 {
		t.Errorf("exited with %d", code)
	}
	c.Finish(spec.Run{ID: "1"}, spec.Cancelled)
}
