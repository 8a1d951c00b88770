package e2e

import (
	"testing"

	"ringside/internal/simfleet"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
)

func TestDashboardFollowsNodesFromJoiningToBeingForgotten(t *testing.T) {
	t.Parallel()
	b := needBrowser(t)
	c := testcluster.Start(t, testcluster.Options{Workers: -1, Slots: 2, ServerArgs: []string{"--node-timeout", "5s"}})
	kernelLogs := map[string]string{"node-1": write(c.Machine, "node-1.log", ""), "node-2": write(c.Machine, "node-2.log", "")}
	start := func(name string) {
		c.StartWorker(name, "--kernel-log", kernelLogs[name], "--health-interval", "250ms")
	}
	script := b.start(c.Machine, "nodes.js", c.URL)
	script.Await("request: start the workers")
	start("node-1")
	start("node-2")
	script.Await("request: kill node-2")
	c.Workers["node-2"].Kill()
	script.Await("request: start node-2")
	start("node-2")
	script.Await("request: retire node-2")
	c.Workers["node-2"].Kill()
	wantPassed(t, script)
}

func TestDashboardFindsAndDrainsAmongThousandsOfSimulatedNodes(t *testing.T) {
	t.Parallel()
	const nodes = 2048
	b := needBrowser(t)
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	fleet := simfleet.Start(c, nodes)
	testenv.Eventually(t, "all join", func() bool { return fleet.Reconciled.Load() >= nodes })
	wantPassed(t, b.start(c.Machine, "fleet.js", c.URL))
}
