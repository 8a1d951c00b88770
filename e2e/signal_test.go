package e2e

import (
	"strings"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

func TestAScriptThatSavesOnItsSignalIsRequeuedAndResumes(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{})
	// The signal is due at once. The second attempt has no trap, and so cannot get it.
	const resumable = `cat checkpoint && exit; trap 'echo saved >checkpoint; exit 0' USR1; sleep 1000 & wait`
	run := decode[spec.Run](t, c.MustRun("run", "--detach", "--json", "--timeout", "1h", "--signal", "usr1@3599.99s", "--requeue", "--exclude", "node-[1,7]", "--", resumable))
	run = c.Finish(run, spec.Succeeded)
	if run.Attempt != 2 || run.Attempts[0].Cause != nil {
		t.Fatalf("the attempts are %+v, want a requeue and a success", run.Attempts)
	}
	wantText(t, run.Attempts[0].Reason, "ended after SIGUSR1")
	wantText(t, c.Log(run, client.LogQuery{Attempt: 2}), "saved")
	if node := run.Ranks[0].Node; node != "node-2" {
		t.Errorf("it ran on %s, which is excluded", node)
	}
}

// savingRank takes a while to save in its handler, and exits once every rank has saved.
const savingRank = `
import glob, os, signal, sys, time

def save(*_):
    time.sleep(0.2)
    os.write(1, b"rank saved\n")
    open(f"{sys.argv[1]}/saved-{os.getpid()}", "w").close()

signal.signal(signal.SIGUSR1, save)
os.write(1, b"rank ready\n")
while len(glob.glob(f"{sys.argv[1]}/saved-*")) < int(os.environ["WORLD_SIZE"]):
    time.sleep(0.02)
`

// wantEachRankSavesOnceWhenPreempted preempts a run of savingRank that has a launcher.
func wantEachRankSavesOnceWhenPreempted(t *testing.T, c *testcluster.Cluster, keys, launcher string) {
	t.Helper()
	script := write(c.Machine, "rank.py", savingRank)
	run := c.Submit(`{kind: command, %s, preemptible: true, grace: 1h, signal: {name: USR1, before: 1h},
		command: '%s %s %s; echo launcher ended with $?'}`, keys, launcher, script, c.Home)
	c.AwaitLog(run, "rank ready", run.WorldSize)
	c.Submit("{kind: command, priority: 1, nodes: 2, ranks_per_node: 4, command: [sleep, 1000]}")
	log := c.Log(c.AwaitState(run, spec.Queued), client.LogQuery{Attempt: 1})
	if saves := strings.Count(log, "rank saved"); saves != run.WorldSize {
		t.Errorf("%d ranks saved %d times:\n%s", run.WorldSize, saves, log)
	}
	wantText(t, log, "launcher ended with 0")
}

func TestPreemptedRanksSaveBeneathTorchrun(t *testing.T) {
	t.Parallel()
	wantEachRankSavesOnceWhenPreempted(t, pythonCluster(t), "ranks_per_node: 2, launch: per_node", "torchrun")
}

func TestPreemptedRanksSaveBeneathMpirun(t *testing.T) {
	t.Parallel()
	testenv.NeedTool(t, "mpirun")
	testenv.NeedTool(t, "python3")
	wantEachRankSavesOnceWhenPreempted(t, testcluster.Start(t, testcluster.Options{}), "nodes: 2, ranks_per_node: 2, launch: leader",
		mpirun+" -x WORLD_SIZE=4 python3")
}

func TestBuiltInTrainingResumesAfterARequeue(t *testing.T) {
	if !testenv.Full() {
		t.Skip("it waits for a time limit; set RINGSIDE_TEST_FULL")
	}
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	run := c.Submit("{kind: train, timeout: 3s, requeue: true, train: {model: repeated_mlp, steps: 100000000, checkpoint_every: 20}}")
	c.AwaitRun(run, "is requeued", func(run spec.Run) bool { return run.Attempt > 1 })
	c.AwaitLog(run, "resuming from the checkpoint", 1)
}
