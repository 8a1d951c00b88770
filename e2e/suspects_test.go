package e2e

import (
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

const crashesOnNode1 = "{kind: command, name: %s, max_restarts: 1, command: 'echo %[1]s; [ $RINGSIDE_NODE != node-1 ]'}"

// awaitTest returns node-1's latest blame, once its test is over.
func awaitTest(c *testcluster.Cluster) (blame spec.Blame) {
	c.T.Helper()
	testenv.Eventually(c.T, "node-1 has been tested", func() bool {
		blame = testcluster.Must(c.Client.NodeHistory(c.Context(), "node-1"))(c.T).Blames[0]
		return blame.Test != spec.TestUnderWay
	})
	return blame
}

func TestABlamedNodePassesItsTestAndIsDrainedAfterThreeRuns(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{})
	c.Finish(c.Submit(crashesOnNode1, "train"), spec.Succeeded)
	if blame := awaitTest(c); blame.Test != spec.TestPassed {
		t.Fatalf("got %+v, want a test that passed", blame)
	}
	c.Finish(c.Submit(crashesOnNode1, "tune"), spec.Succeeded)
	c.Finish(c.Submit(crashesOnNode1, "evaluate"), spec.Succeeded)
	wantText(t, c.MustRun("nodes", "node-1"), "drained", "3 runs have blamed it", "(train)", "counts", "passed", "skipped: it had just been tested")
	wantText(t, c.MustRun("nodes", "node-1", "--json"), `"blames"`, `"drained"`)
	wantText(t, c.MustRun("nodes", "node-2"), "No verdict has blamed it")
	wantExit(t, c.Run("nodes", "node-3"), 1, "there is no node")
}

func TestABlamedNodeWhoseGPUMiscomputesIsDrained(t *testing.T) {
	f := startGPUFleet(t, 2, 2, 0)
	f.hosts["node-1"].Set(1, "tensor_fault", 0x400)
	f.Finish(f.Submit(crashesOnNode1, "train"), spec.Succeeded)
	if blame := awaitTest(f.Cluster); blame.Test != spec.TestFailed {
		t.Fatalf("got %+v, want a test that failed", blame)
	}
	wantText(t, story(f.Cluster, "node-1"), "so run 2 tests it", "drained: run 2 found it wrong (GPU 1")
}
