package e2e

import (
	"reflect"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// wantWorldRank takes a world rank of -1 for none.
func wantWorldRank(t *testing.T, cause *spec.Cause, want int) {
	t.Helper()
	got := -1
	if cause.WorldRank != nil {
		got = *cause.WorldRank
	}
	if got != want {
		t.Errorf("got world rank %d, want %d, for %s", got, want, cause.Evidence)
	}
}

func TestAnErrorUnderTorchrunNamesItsWorldRank(t *testing.T) {
	t.Parallel()
	c := pythonCluster(t)
	write(c.Machine, "code/train.py", `
import torch.distributed as dist
dist.init_process_group("gloo")
dist.barrier()
if dist.get_rank() == 3:
    print("rank 3 step 7 loss nan")
    raise ValueError("a bad batch")
dist.barrier()
`)
	run := c.Finish(c.Submit("{kind: command, nodes: 2, ranks_per_node: 2, launch: per_node, workdir: code, command: [torchrun, train.py]}"), spec.Failed)
	wantCause(t, run, spec.CauseExit, 1, "rank 3 (node-2)", "ValueError: a bad batch")
	wantWorldRank(t, run.Cause, 3)
	if len(run.Warnings) != 1 {
		t.Fatalf("got the warnings %+v, want one of a NaN", run.Warnings)
	}
	wantWorldRank(t, &run.Warnings[0], 3)
}

func TestTorchrunsReportNamesARankThatDiedInSilence(t *testing.T) {
	t.Parallel()
	c := pythonCluster(t)
	run := c.Finish(c.Submit(`{kind: command, ranks_per_node: 2, launch: per_node,
		command: [torchrun, --no-python, sh, -c, '[ $RANK = 1 ] && exit 3; exec sleep 1000']}`), spec.Failed)
	wantCause(t, run, spec.CauseExit, 0, "rank 1 (node-1)", "exitcode: 3")
	wantWorldRank(t, run.Cause, 1)
}

func TestARankThatIsKilledIsNamedAheadOfThePeersThatLoseIt(t *testing.T) {
	if !testenv.Full() {
		t.Skip("it starts six interpreters with PyTorch; set RINGSIDE_TEST_FULL=1")
	}
	t.Parallel()
	c := pythonCluster(t)
	// The first node holds on. Its end would stop the second's torchrun, perhaps before the report.
	write(c.Machine, "code/launch.sh", `
torchrun train.py
[ $NODE_RANK = 1 ] || exec sleep 1000
exit 1
`)
	write(c.Machine, "code/train.py", `
import os, signal
import torch.distributed as dist
dist.init_process_group("gloo")
dist.barrier()
if dist.get_rank() == 3:
    os.kill(os.getpid(), signal.SIGKILL)
dist.barrier()
`)
	run := c.Finish(c.Submit("{kind: command, nodes: 2, ranks_per_node: 2, launch: per_node, workdir: code, command: [sh, launch.sh]}"), spec.Failed)
	wantCause(t, run, spec.CauseKilled, 1, "rank 3 (node-2)", "SIGKILL")
	wantWorldRank(t, run.Cause, 3)
}

func TestAProcessThatIsKilledInSilenceIsTheCause(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{})
	run := c.Finish(c.Submit(`{kind: command, nodes: 2, command: 'echo loading; [ $RANK = 1 ] && kill -9 $$; exec sleep 1000'}`), spec.Failed)
	// Another program on this machine may run out of memory meanwhile.
	if run.Cause.Code == spec.CauseHostOOM {
		t.Skip("the kernel counted an out-of-memory kill")
	}
	wantCause(t, run, spec.CauseKilled, 1, "rank 1 (node-2) was killed by SIGKILL", "its last line: loading")
	if run.Cause.PointsAt != spec.OriginNone {
		t.Errorf("the cause points at %q, want none", run.Cause.PointsAt)
	}
}

func TestAWorldRankIsNamedOnlyWhenTheOutputSinglesItOut(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{})
	fail := func(launch, lines string) spec.Run {
		return c.Finish(c.Submit(`{kind: command, nodes: 2, launch: %s, command: 'if [ $NODE_RANK = 0 ]; then printf "%s"; exit 1; fi'}`, launch, lines), spec.Failed)
	}

	run := fail(spec.LaunchPerNode, `[rank0]: CUDA out of memory\n[rank1]: CUDA out of memory\n`)
	wantCause(t, run, spec.CauseCUDAOOM, 0, "on process 0 (node-1)")
	wantWorldRank(t, run.Cause, -1)

	run = fail(spec.LaunchLeader, `[1,1]<stderr>:CUDA out of memory\n`)
	wantCause(t, run, spec.CauseCUDAOOM, 0, "on rank 1: ") // and not on the leader's node
	wantWorldRank(t, run.Cause, 1)

	run = fail(spec.LaunchLeader, `[1,1]<stdout>:node-2:7:8 [0] alloc.h:9 NCCL WARN CUDA out of memory\n`)
	wantCause(t, run, spec.CauseCUDAOOM, 0, "on rank 1 (node-2): ")

	run = fail(spec.LaunchPerRank, `[rank1]: CUDA out of memory\n`)
	wantCause(t, run, spec.CauseCUDAOOM, 0, "on rank 0 (node-1)")
	wantWorldRank(t, run.Cause, 0)
}

func TestSeriesKeepEachWorldRanksValues(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	for _, job := range []string{
		`command: 'echo "step 1 loss 1$RANK"'`,
		`launch: per_node, command: 'for rank in 0 1; do echo "[rank$rank]: step 1 loss 1$rank"; done'`,
	} {
		run := c.Finish(c.Submit("{kind: command, ranks_per_node: 2, %s}", job), spec.Succeeded)
		for rank := range 2 {
			series := testcluster.Must(c.Client.Metrics(c.Context(), run.ID, client.MetricQuery{Rank: &rank}))(t).Series
			want := []spec.Series{{Name: "loss", Rank: &rank, Attempt: 1, Points: []spec.Point{{Step: 1, Value: spec.Float(10 + rank)}}}}
			if !reflect.DeepEqual(series, want) {
				t.Errorf("%s: rank %d has %+v, want %+v", job, rank, series, want)
			}
		}
	}
}
