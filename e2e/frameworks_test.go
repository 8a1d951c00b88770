package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

func TestTwoDDPRunsShareTheNodesPerRankAndUnderTorchrun(t *testing.T) {
	t.Parallel()
	c := pythonCluster(t)
	wait, open := latch(c.Machine, "both")
	start := func(launch, command string) spec.Run {
		return decode[spec.Run](t, c.MustRun("run", "--detach", "--json", "--nodes", "2", "--workdir", relative(c, example("ddp")), "--launch", launch, "--", wait+"; "+command))
	}
	runs := []spec.Run{start("per_rank", "python train.py"), start("per_node", "torchrun train.py")}
	for _, run := range runs {
		c.AwaitState(run, spec.Running)
	}
	open()
	for _, run := range runs {
		c.Finish(run, spec.Succeeded)
		if loss := c.Series(run, spec.SeriesLoss); len(loss) != 200 || loss[199].Step != 200 || loss[199].Value > loss[0].Value/10 {
			t.Errorf("run %s has the losses %v", run.ID, loss)
		}
	}
	wantExit(t, c.Run("run", "--nodes", "2", "--", "torchrun", "train.py"), 2, "set launch: per_node")
}

func relative(c *testcluster.Cluster, path string) string {
	return testcluster.Must(filepath.Rel(c.Home, path))(c.T)
}

func TestADDPRunThatCrashesResumesFromItsOwnCheckpoint(t *testing.T) {
	t.Parallel()
	c := pythonCluster(t)
	run := c.Finish(c.Submit("kind: command\nnodes: 2\nmax_restarts: 1\nworkdir: %s\ncommand: python train.py --steps 60 --crash-at 35 --checkpoint %s/saved",
		relative(c, example("ddp")), c.Home), spec.Succeeded)
	if len(run.Attempts) != 2 || run.Cause != nil {
		t.Fatalf("got %+v", run)
	}
	wantText(t, run.Attempts[0].Reason, "rank 1 (node-2) exited with code 1: ValueError: a bad batch")
	var spans []string
	for _, s := range testcluster.Must(c.Client.Metrics(c.Context(), run.ID, client.MetricQuery{Names: []string{"loss"}}))(t).Series {
		spans = append(spans, fmt.Sprint(s.Attempt, s.Points[0].Step, s.Points[len(s.Points)-1].Step))
	}
	if got := strings.Join(spans, ", "); got != "1 1 34, 2 31 60" {
		t.Errorf("attempt, first and last step: %s", got)
	}
	wantGoodputToAddUp(t, run)
	if g := run.Goodput; g.RepeatsUnknown || g.Checkpoint == nil || g.Checkpoint.Failures != 1 {
		t.Errorf("got the goodput %+v, want known repeats and a checkpoint interval by one failure", g)
	}
	wantText(t, c.MustRun("show", run.ID), "goodput ", "  starting ", "  restarting ", "A checkpoint every ")
	wantPassed(t, needBrowser(t).start(c.Machine, "attempts.js", c.URL+"/runs/"+run.ID))
}

func TestTheFlightRecordersPipeCanBeMadeWithoutTheWorkersFolder(t *testing.T) {
	t.Parallel()
	if exec.Command(testenv.NeedTool(t, "unshare"), "--mount", "true").Run() != nil {
		testenv.Missing(t, "the right to make a mount namespace")
	}
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	container := write(c.Machine, "container", "#!/bin/sh\nmount -t tmpfs none "+c.WorkerDir("node-1")+` && exec "$@"`)
	run := c.Finish(c.Submit(`{kind: command, stall_timeout: 1m, wrapper: [unshare, --mount, %s],
		command: 'pipe=${TORCH_NCCL_DEBUG_INFO_PIPE_FILE}0.pipe; mkfifo $pipe && echo $pipe'}`, container), spec.Succeeded)
	pipe := strings.TrimSpace(c.Log(run, client.LogQuery{Rank: new(0)}))
	if _, err := os.Stat(pipe); !strings.HasSuffix(pipe, ".pipe") || err == nil {
		t.Errorf("%q was not made, or is left behind", pipe)
	}
}

func TestMpirunAllReducesAcrossWorkersWithNoSshd(t *testing.T) {
	t.Parallel()
	mpicc := testenv.NeedTool(t, "mpicc")
	c := testcluster.Start(t, testcluster.Options{})
	if output, err := exec.Command(mpicc, "testdata/allreduce.c", "-o", write(c.Machine, "code/allreduce", "")).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	output := c.MustRun("run", "--nodes", "2", "--ranks-per-node", "2", "--launch", "leader", "--workdir", "code", "--",
		"mpirun", "--allow-run-as-root", "--bind-to", "none", "--mca", "pml", "ob1", "--mca", "btl", "vader,tcp,self", "--mca", "btl_tcp_if_include", "lo",
		"--mca", "oob_tcp_if_include", "lo", "--mca", "rtc", "^hwloc", "./allreduce")
	wantText(t, output, "rank 0 of 4 on node-1: sum 10", "rank 3 of 4 on node-2: sum 10")
	wantNoRanks(t, c)
}

// Daemons of Open MPI that share a session folder now and then clear it under one another, and mpirun then waits for ever.
func TestOpenMPIHasASessionFolderForEachNodeOfOneHost(t *testing.T) {
	t.Parallel()
	testenv.NeedTool(t, "mpirun")
	c := testcluster.Start(t, testcluster.Options{})
	write(c.Machine, "code/show.sh", `echo "$RINGSIDE_NODE $PMIX_SERVER_TMPDIR"`)
	run := c.Finish(c.Submit("{kind: command, nodes: 2, launch: leader, workdir: code, command: %s sh show.sh}", mpirun), spec.Succeeded)
	wantText(t, c.Log(run, client.LogQuery{}), "node-1 "+c.WorkerDir("node-1"), "node-2 "+c.WorkerDir("node-2"))
}

func TestTheSSHReplacementReachesOnlyItsRunsNodesAndOutlastsTheServer(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 3})
	wait, open := latch(c.Machine, "back")
	write(c.Machine, "code/lead.sh", `
cat $RINGSIDE_HOSTFILE
ssh node-3 true; echo "stranger $?"
ssh -o BatchMode=yes node-2 "cd $(pwd -P) && ls && echo on \$RINGSIDE_NODE; setsid sleep 1000 & `+wait+`; printf 'after \303'; exit 7"; echo " exit $?"
`)
	run := c.Submit("kind: command\nhosts: [node-1, node-2]\nlaunch: leader\nworkdir: code\ncommand: [bash, lead.sh]")
	c.AwaitLog(run, "on node-2", 1)
	c.Server.Kill()
	open()
	c.StartServer()
	c.Finish(run, spec.Succeeded)
	wantText(t, c.Log(run, client.LogQuery{Rank: new(0)}), "node-1 slots=1\nnode-2 slots=1\n", `"node-3" is not one of this run's nodes`, "stranger 255\nlead.sh\non node-2\nafter \303 exit 7\n")
	wantNoRanks(t, c)
}

func TestAPaddleLauncherGetsItsTrainersAndReaders(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{})
	write(c.Machine, "code/launch.sh", `set -u
IFS=, read -ra ends <<<"$PADDLE_TRAINER_ENDPOINTS"
[ "$(printf '%s\n' "${ends[@]}" "$MASTER_ADDR:$MASTER_PORT" | sort -u | wc -l)" = 5 ] || exit 3
if [ "$OMPI_COMM_WORLD_RANK" -lt "$PADDLE_TRAINERS_NUM" ]; then
  [ "${ends[$PADDLE_TRAINER_ID]}" = "$PADDLE_CURRENT_ENDPOINT" ] || exit 4
  echo "trainer $IS_TRAINER$IS_READER $PADDLE_TRAINER_ID of $PADDLE_TRAINERS_NUM gpu $FLAGS_selected_gpus on $RINGSIDE_NODE, task $SLURM_PROCID of $SLURM_NTASKS"
else
  echo "reader $IS_TRAINER$IS_READER $OMPI_COMM_WORLD_RANK of $OMPI_COMM_WORLD_SIZE world $WORLD_SIZE gpus '$CUDA_VISIBLE_DEVICES' on $RINGSIDE_NODE"
fi`)
	output := c.MustRun("run", "--nodes", "2", "--ranks-per-node", "2", "--set", "readers_per_node=2", "--set", "profiles=[paddle, openmpi, slurm]", "--workdir", "code", "--", "bash", "launch.sh")
	wantText(t, output, "[0] trainer 10 0 of 4 gpu 0 on node-1, task 0 of 8", "[3] trainer 10 3 of 4 gpu 1 on node-2",
		"[4] reader 01 4 of 8 world 4 gpus '' on node-1", "[7] reader 01 7 of 8 world 4 gpus '' on node-2")
}

func TestAMindSporeLauncherGetsItsRankTableAndAFolderForEachRank(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	var devices []string
	addresses := ""
	for i := range 8 {
		write(c.Machine, fmt.Sprint("host/dev/davinci", i), "")
		addresses += fmt.Sprintf("address_%d=192.168.0.%[1]d\n", i)
		devices = append(devices, fmt.Sprintf(`{"device_id": "%d", "rank_id": "%d"}`, i, 7-i))
	}
	write(c.Machine, "host/dev/davinci_manager", "")
	write(c.Machine, "host/etc/hccn.conf", addresses)
	c.StartWorker("npu-1", "--host-root", filepath.Join(c.Home, "host"))
	write(c.Machine, "table.json", `{"server_list": [{"server_id": "127.0.0.1", "device": [`+strings.Join(devices, ",")+`]}]}`)
	write(c.Machine, "code/launch.sh", `set -eu
mkdir kernel_meta; cmp $RANK_TABLE_FILE $MINDSPORE_HCCL_CONFIG_PATH; cp $RANK_TABLE_FILE $RINGSIDE_ARTIFACTS/$RANK_ID.json
echo "rank $RANK_ID of $RANK_SIZE device $DEVICE_ID of $DEVICE_NUM among $ASCEND_RT_VISIBLE_DEVICES"`)
	for _, workdir := range []string{"code", filepath.Join(c.Home, "code")} {
		wantText(t, c.MustRun("run", "--rank-table", "table.json", "--workdir", workdir, "--", "bash", "launch.sh"),
			"rank 0 of 8 device 7 of 8 among 0,1,2,3,4,5,6,7", "rank 7 of 8 device 0 of 8")
	}
	c.MustRun("download", "1", "3.json")
	wantText(t, strings.Join(strings.Fields(c.MustRun("inspect", "rank-table", "3.json")), " "), "127.0.0.1 7 0 192.168.0.7", "127.0.0.1 0 7 192.168.0.0")
}
