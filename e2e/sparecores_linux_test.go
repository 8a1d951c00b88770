package e2e

import (
	"strings"
	"testing"

	"ringside/internal/testcluster"
	"ringside/spec"
)

func TestCPURunsUseTheSpareCoresOfANodeWhoseGPUsAreBusy(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	c.StartWorker("amd-1", "--host-root", rocmTree(c.Machine, 0), "--cpus", "16", "--memory", "8G")
	c.AwaitState(c.Submit("{kind: command, ranks_per_node: 2, cpus: 2, command: [sleep, infinity]}"), spec.Running)

	wantText(t, c.MustRun("run", "--set", "device=cpu", "--ranks-per-node", "3", "--cpus", "2", "--memory", "1G", "--", `echo $LOCAL_RANK of $LOCAL_WORLD_SIZE sees "$HIP_VISIBLE_DEVICES".`),
		"2 of 3 sees")
	c.Finish(c.Submit(smallBench+"device: cpu\n"), spec.Succeeded)

	server := c.Submit("{kind: command, device: cpu, ranks_per_node: 2, launch: per_node, memory: 1G, command: [sleep, infinity]}")
	c.AwaitState(server, spec.Running)
	wantText(t, c.MustRun("exec", server.ID, "--", "echo", "inside"), "inside")
	wantText(t, c.MustRun("nodes"), "0/2", "6/16", "2G/8G")

	c.MustRun("quota", "set", "admin", "--memory", "2.5G")
	limited := c.Submit("{kind: command, device: cpu, memory: 1G, command: [true]}")
	c.AwaitRun(limited, "waits for its quota", func(run spec.Run) bool { return strings.Contains(run.Reason, "quota of 2.5G") })
	wantText(t, c.MustRun("quota", "ls"), "2.5G")
	c.MustRun("quota", "set", "admin", "--memory", "none")
	c.Finish(limited, spec.Succeeded)
}
