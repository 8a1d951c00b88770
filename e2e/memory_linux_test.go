package e2e

import (
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

func TestRunOverItsMemoryFailsAloneAndKeepsItsFiles(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{})
	neighbour := c.Submit(`{kind: command, hosts: [node-2], memory: 256M, command: 'echo ready; exec sleep 1000'}`)
	c.AwaitLog(neighbour, "ready", 1)
	run := c.Finish(c.Submit(`{kind: command, hosts: [node-1, node-2], cpus: 1, memory: 32M,
		command: '[ $RANK = 0 ] && exec sleep 1000; echo $OMP_NUM_THREADS > threads.txt; dd if=/dev/zero bs=96M count=1 | sleep 1000'}`), spec.Failed)
	wantCause(t, run, spec.CauseHostOOM, 1, "rank 1 (node-2)", "its limit of 32M")
	wantText(t, run.Cause.Advice, "Raise memory")
	if run.Cause.PointsAt != spec.OriginProgram {
		t.Errorf("the cause points at %q, want the program", run.Cause.PointsAt)
	}
	wantArtifacts(t, c, run, map[string]string{"workdir/threads.txt": "1"})
	c.AwaitState(neighbour, spec.Running)
}

func TestWorkerOffersWhatItsFlagsSay(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	wantExit(t, c.Run("worker", "--memory", "480"), 2, `--memory "480" has no unit`)
	wantExit(t, c.Run("doctor"), 0, "runs may have", "memory ", " enforced by ")
	c.StartWorker("node-1", "--cpus", "96", "--memory", "1.5T")
	c.AwaitNode("node-1", "offers 96 cores and 1.5T", func(node spec.Node) bool {
		return node.Offered == spec.Resources{CPUs: 96, Memory: 3 << 39}
	})
}

func TestForkedLoadersAndAMappedFileFitInWhatTheyReallyUse(t *testing.T) {
	if !testenv.Full() {
		t.Skip("it trains with PyTorch for several seconds; set RINGSIDE_TEST_FULL=1")
	}
	t.Parallel()
	c := pythonCluster(t)
	// Seven processes map the same 400 MiB, and each epoch forks six of them anew.
	write(c.Machine, "code/train.py", `
import mmap, tempfile, torch
data = torch.ones(400, 1 << 18)
with tempfile.TemporaryFile(dir=".") as file:
    file.truncate(1 << 30)
    mapped = mmap.mmap(file.fileno(), 0)
mapped[::mmap.PAGESIZE]
for epoch in range(8):
    for batch in torch.utils.data.DataLoader(data, batch_size=4, num_workers=6):
        batch.sum()
`)
	c.Finish(c.Submit("{kind: command, memory: 1G, workdir: code, command: [python, train.py]}"), spec.Succeeded)
	run := c.Finish(c.Submit("{kind: command, memory: 400M, workdir: code, command: [python, train.py]}"), spec.Failed)
	wantCause(t, run, spec.CauseHostOOM, 0, "its limit of 400M")
}
