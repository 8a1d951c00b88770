package e2e

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"testing"

	"ringside/internal/standin"
	"ringside/internal/testcluster"
	"ringside/spec"
)

// skipRunIDs makes a new cluster on SQLite number its runs as if it had had so many.
func skipRunIDs(c *testcluster.Cluster, last int) {
	c.T.Helper()
	db := testcluster.Must(sql.Open("sqlite", filepath.Join(c.ServerDir(), "ringside.db")+"?_pragma=busy_timeout(60000)"))(c.T)
	defer db.Close()
	testcluster.Must(db.Exec("INSERT INTO sqlite_sequence (name, seq) VALUES ('runs', ?)", last))(c.T)
}

func TestDashboardKeepsFailuresInSightAndTellsRunsAndHostsApart(t *testing.T) {
	t.Parallel()
	b := needBrowser(t)
	f := &gpuFleet{Cluster: testcluster.Start(t, testcluster.Options{Workers: -1}), hosts: map[string]*standin.Hardware{}}
	skipRunIDs(f.Cluster, 12339)
	f.StartWorker("narrow", "--slots", "8")
	f.StartWorker("wide", "--slots", "40")

	host := func(number int) string { return fmt.Sprintf("gpu-%02d.us-east.prod.internal", number) }
	standIns := standin.Host(t, 1)
	for number := 1; number <= 20; number++ {
		f.hosts[host(number)] = standin.NewHardware(t, 1, 0)
		f.startWith(host(number), standIns, "--health-interval", "1m")
	}
	f.hosts[host(7)].Set("*", "speed", 0.5)
	f.hosts[host(10)].Cut(f.hosts[host(11)]) // a pair of the first round
	wantPassed(t, b.start(f.Machine, "overview.js", f.URL))
}

func TestDashboardPagesOfEveryKindOfRunAreAccessible(t *testing.T) {
	t.Parallel()
	b := needBrowser(t)
	c := testcluster.Start(t, testcluster.Options{Workers: 2})
	const nan = "{name: failure, kind: train, nodes: 2, train: {model: repeated_mlp, steps: 20, inject: {step: 5, rank: 1, fault: nan_grad}}}"
	c.Finish(c.Submit(nan), spec.Failed)
	c.MustRun("sbatch", "--wait", "--job-name", "batch", "--nodes", "2", "--wrap", `srun printf '\033[32mfrom a step\033[0m\n'`)
	c.MustRun("sbatch", "--wait", "--job-name", "array", "--array", "1-3", "--wrap", "echo step 1 loss 0.9; echo step 2 loss 0.$SLURM_ARRAY_TASK_ID")
	c.Start("shell", "--name", "shell", "--", "echo inside; exec sleep 1000").Await("inside")
	c.Submit("{name: queued, kind: command, nodes: 2, ranks_per_node: 4, command: 'true'}")
	wantPassed(t, b.start(c.Machine, "pages.js", c.URL))
}
