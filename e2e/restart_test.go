package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/worker/proc"
)

// survivesSIGTERM has the given fault befall rank 1 in the first attempt. No handler of SIGTERM ends a rank.
const survivesSIGTERM = `
import os, signal, sys, threading, time
if os.environ["RINGSIDE_ATTEMPT"] == "2":
    print("resumed from", os.listdir("."))
    sys.exit()
import torch, torch.distributed as dist
dist.init_process_group("gloo")
fault, rank = sys.argv[1], dist.get_rank()
def save(*_):
    time.sleep(1)
    open("checkpoint", "w").close()
def agree(*_):
    dist.broadcast(torch.ones(1), 0)
def delegate(*_):
    threading.Thread(target=save).start()
signal.signal(signal.SIGTERM, {"saves": save, "delegates": delegate, "agrees": agree}.get(fault, lambda *_: None))
dist.barrier()
print("training", flush=True)
if rank == 1 and fault == "stops":
    os.kill(os.getpid(), signal.SIGSTOP)
elif rank == 1 and fault == "crashes":
    if os.fork() == 0:  # This keeps its connections open, so that its peer waits, as on a GPU.
        time.sleep(1000)
    time.sleep(1.5)
    os._exit(1)
elif rank == 1 and fault != "none":
    time.sleep(1000)
while True:
    try:
        dist.all_reduce(torch.ones(1))
    except RuntimeError:
        print("lost my peer", flush=True)
        os._exit(1)
    time.sleep(0.05)
`

func TestStuckRanksGetNoGraceAndOneThatSavesKeepsIt(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		fault, shape, cause string
		always              bool
	}{
		{"saves", "nodes: 2, command: python", spec.CauseHang, true},
		{"delegates", "nodes: 2, command: python", spec.CauseHang, false},
		{"sleeps", "nodes: 2, command: python", spec.CauseHang, false},
		{"agrees", "nodes: 2, command: python", spec.CauseHang, false},
		{"stops", "nodes: 2, command: python", spec.CauseHang, false},
		{"crashes", "ranks_per_node: 2, command: python", spec.CauseExit, false},
		{"sleeps", "ranks_per_node: 2, launch: per_node, command: torchrun", spec.CauseHang, false},
	} {
		t.Run(test.fault+" with "+test.shape, func(t *testing.T) {
			if !test.always && !testenv.Full() {
				t.Skip("set RINGSIDE_TEST_FULL=1 for every kind of fault")
			}
			t.Parallel()
			c := pythonCluster(t)
			write(c.Machine, "code/train.py", survivesSIGTERM)
			run := c.Submit("{kind: command, grace: 1h, hang_timeout: 2s, max_restarts: 1, workdir: code, %s train.py %s}", test.shape, test.fault)
			run = c.Finish(run, spec.Succeeded)
			if got := run.Attempts[0].Cause; got.Code != test.cause {
				t.Errorf("the first attempt's cause is %+v, want %s", got, test.cause)
			}
			if test.fault != "saves" && test.fault != "delegates" {
				return
			}
			wantText(t, c.Log(run, client.LogQuery{Attempt: 2}), "'checkpoint'")
		})
	}
}

func TestAfterACrashAStoppedRankGetsNoGraceAndOneThatMayBeSavingKeepsIt(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	wait, crash := latch(c.Machine, "crash")
	write(c.Machine, "job.sh", `
case $RINGSIDE_ATTEMPT$RANK in
10) echo ready; `+wait+`; exit 1 ;;
11) trap "" TERM; echo ready; kill -STOP $$; sleep 1000 ;;
12) trap "sleep 1; echo weights >checkpoint; exit" TERM; echo ready; sleep 1000 & wait ;;
20) cat checkpoint ;;
esac`)
	run := c.Submit("{kind: command, ranks_per_node: 3, grace: 1h, max_restarts: 1, command: [bash, %s/job.sh]}", c.Home)
	c.AwaitLog(run, "ready", 3)
	pid := c.AwaitState(run, spec.Running).Ranks[1].PID
	testenv.Eventually(t, "rank 1 is stopped", func() bool { return testcluster.Must(proc.Find(pid))(t).Stopped })
	crash()
	wantText(t, c.Log(c.Finish(run, spec.Succeeded), client.LogQuery{Attempt: 2}), "weights")
}

func TestAStalledLoopThatIgnoresSIGTERMGetsNoGrace(t *testing.T) {
	if !testenv.Full() {
		t.Skip("set RINGSIDE_TEST_FULL=1 to wait for signs of a save")
	}
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	write(c.Machine, "job.sh", `trap "" TERM; echo ready; while true; do sleep 0.5; done`)
	run := c.Finish(c.Submit("{kind: command, grace: 1h, stall_timeout: 2s, command: [bash, %s/job.sh]}", c.Home), spec.Failed)
	if got := run.Attempts[0].Cause; got.Code != spec.CauseStalled {
		t.Errorf("the cause is %+v, want %s", got, spec.CauseStalled)
	}
}

func TestARestartFindsItsCodeUnpackedAndAsAFreshNodeWould(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	for _, name := range []string{"untouched", "edited", "deleted", "chmodded", "lib/deleted"} {
		write(c.Machine, "code/"+name, "original\n")
	}
	write(c.Machine, "job.sh", `
stat -c '%i %z' untouched >~/identity-$RINGSIDE_ATTEMPT
if [ $RINGSIDE_ATTEMPT = 2 ]; then grep -r . | sort | xargs; find . -perm 600 -o -empty; exit; fi
touch -r edited ~/time; echo modified >edited; touch -r ~/time edited
rm -r deleted lib
chmod 600 chmodded
mkdir __pycache__ empty
echo cache >__pycache__/a.pyc
echo scratch >scratch
echo weights >checkpoint
exit 1`)
	run := c.Finish(c.Submit("{kind: command, workdir: code, keep: [checkpoint], max_restarts: 1, command: bash ~/job.sh}"), spec.Succeeded)
	const want = "[0] checkpoint:weights chmodded:original deleted:original edited:original lib/deleted:original untouched:original"
	if got := strings.TrimSpace(c.Log(run, client.LogQuery{Attempt: 2})); got != want {
		t.Errorf("the second attempt found %q, want %q", got, want)
	}
	if first, second := readFile(t, c.Home, "identity-1"), readFile(t, c.Home, "identity-2"); first != second {
		t.Errorf("an untouched file was unpacked again: its inode and change time went from %q to %q", first, second)
	}
}

// signalNode signals a node's worker and all that descends from it. It returns those processes.
func signalNode(c *testcluster.Cluster, node string, signal syscall.Signal) []proc.Process {
	worker := c.Workers[node].PID()
	family := testcluster.Must(proc.Family(func(p proc.Process) bool { return p.PID == worker }))(c.T)
	for _, p := range family {
		p.Signal(signal)
	}
	return family
}

// wakeAndWantLeftBehind continues a stopped node whose run has gone on without it.
func wakeAndWantLeftBehind(t *testing.T, c *testcluster.Cluster, stale spec.Rank, stopped []proc.Process) {
	t.Helper()
	if node := c.AwaitNode(stale.Node, "exists", func(spec.Node) bool { return true }); node.Connected {
		t.Errorf("%s counts as connected, and so may be given work", stale.Node)
	}
	for _, p := range stopped {
		p.Signal(syscall.SIGCONT)
	}
	c.AwaitNode(stale.Node, "is free", func(node spec.Node) bool { return node.Connected && node.Free == node.Slots })
	if left := commandLine(stale.PID); left != "" {
		t.Errorf("the stale rank runs on: %s", left)
	}
}

func wantFirstAttemptLost(t *testing.T, run spec.Run, node string) {
	t.Helper()
	if cause := run.Attempts[0].Cause; cause.Code != spec.CauseNodeLost || cause.Node != node {
		t.Errorf("the first attempt's cause is %+v, want %s on %s", cause, spec.CauseNodeLost, node)
	}
}

func TestAFailedAttemptDoesNotWaitOutTheNodeTimeout(t *testing.T) {
	t.Parallel() // it mostly waits
	c := testcluster.Start(t, testcluster.Options{Workers: 5, Slots: 2, ServerArgs: []string{"--node-timeout", "1h"}})
	wait, reset := latch(c.Machine, "reset")
	write(c.Machine, "job.sh", `
[ $RINGSIDE_ATTEMPT = 1 ] || exit 0
echo late >result-$RANK
echo ready
[ $RANK = 0 ] || exec sleep 1000
`+wait+`
echo "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [127.0.0.1]:4242"
exit 1`)
	c.MustRun("drain", "node-4")
	c.MustRun("drain", "node-5")
	run := c.Submit("{kind: command, nodes: 3, grace: 1h, max_restarts: 1, command: bash ~/job.sh}")
	c.AwaitLog(run, "ready", 3)
	ranks := c.AwaitState(run, spec.Running).Ranks
	killed, dark := ranks[1], ranks[2]
	bystander := c.AwaitState(c.Submit("{kind: command, hosts: [%s], command: [sleep, 1000]}", dark.Node), spec.Running)
	c.MustRun("resume", "node-4")
	c.MustRun("resume", "node-5")

	signalNode(c, killed.Node, syscall.SIGKILL)
	stopped := signalNode(c, dark.Node, syscall.SIGSTOP)
	reset()
	run = c.Finish(run, spec.Succeeded)
	if cause := run.Attempts[0].Cause; cause.Code != spec.CauseNodeLost || cause.Node == ranks[0].Node {
		t.Errorf("the first attempt's cause is %+v, want one of the two silent nodes", cause)
	}
	c.AwaitState(bystander, spec.Running)
	c.MustRun("cancel", bystander.ID)
	wakeAndWantLeftBehind(t, c, dark, stopped)
	c.Finish(bystander, spec.Cancelled)
	wantText(t, string(c.Artifact(run, "workdir/result-2")), "late")
}

func TestRanksThatWaitForADarkNodeRestartButNotForItsWorkerAlone(t *testing.T) {
	if !testenv.Full() {
		t.Skip("set RINGSIDE_TEST_FULL=1 to wait for two silences")
	}
	t.Parallel()
	prefix := testenv.NeedDir(t, "RINGSIDE_TEST_PYTHON", "a Python with PyTorch")
	env := []string{"PATH=" + filepath.Join(prefix, "bin") + ":" + os.Getenv("PATH"), "GLOO_SOCKET_IFNAME=lo", "OMP_NUM_THREADS=1"}
	c := testcluster.Start(t, testcluster.Options{Workers: 3, Slots: 1, WorkerEnv: env, ServerArgs: []string{"--node-timeout", "1h"}})
	write(c.Machine, "code/train.py", survivesSIGTERM)
	run := c.Submit("{kind: command, nodes: 2, grace: 1h, hang_timeout: 10s, max_restarts: 1, workdir: code, command: [python, train.py, none]}")
	c.AwaitLog(run, "training", 2)
	stale := c.AwaitState(run, spec.Running).Ranks[1]

	c.Workers[stale.Node].Signal(syscall.SIGSTOP)
	c.AwaitNode(stale.Node, "is hung up on", func(node spec.Node) bool { return !node.Connected })
	c.Workers[stale.Node].Signal(syscall.SIGCONT)
	c.AwaitNode(stale.Node, "is back", func(node spec.Node) bool { return node.Connected })
	c.MustRun("stacks", run.ID)
	run = c.AwaitState(run, spec.Running)
	if run.Attempt != 1 {
		t.Fatalf("the outage of a worker led to attempt %d", run.Attempt)
	}

	stopped := signalNode(c, stale.Node, syscall.SIGSTOP)
	wantFirstAttemptLost(t, c.Finish(run, spec.Succeeded), stale.Node)
	wakeAndWantLeftBehind(t, c, stale, stopped)
}
