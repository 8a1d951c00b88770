package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// batchJob is a submitted script, and the folder that it runs in.
type batchJob struct {
	spec.Run
	t      *testing.T
	c      *testcluster.Cluster
	folder string
}

const fourTasks = "nodes: 2\nranks_per_node: 2\nslurm: {ntasks_per_node: 2}"

// submitJob runs a script in a new folder, with more keys in YAML.
func submitJob(t *testing.T, cluster *testcluster.Cluster, keys, script string) *batchJob {
	t.Helper()
	c := cluster.ForSubtest(t)
	j := &batchJob{t: t, c: c, folder: t.TempDir()}
	text, _ := json.Marshal(script)
	s := testcluster.Must(spec.Parse(fmt.Appendf(nil, "kind: command\ncommand: %s\nworkdir: %s\n%s", text, j.folder, keys)))(t).Spec
	j.Run = testcluster.Must(c.Client.Submit(c.Context(), s))(t)
	return j
}

func (j *batchJob) finish(want spec.State) *batchJob {
	j.t.Helper()
	j.Run = j.c.Finish(j.Run, want)
	return j
}

func (j *batchJob) file(name string) string {
	j.t.Helper()
	return readFile(j.t, j.folder, name)
}

func (j *batchJob) output() string { return j.file("slurm-" + j.ID + ".out") }

func (j *batchJob) log() string { return j.c.Log(j.Run, client.LogQuery{}) }

func (j *batchJob) logOf(worldRank int) string {
	return j.c.Log(j.Run, client.LogQuery{WorldRank: &worldRank})
}

func (j *batchJob) wantCulprit(code string, worldRank int, texts ...string) {
	j.t.Helper()
	node := strings.TrimSpace(j.file("node-of-" + strconv.Itoa(worldRank)))
	if cause := j.Cause; cause == nil || cause.Code != code || cause.WorldRank == nil || *cause.WorldRank != worldRank || cause.Node != node {
		j.t.Fatalf("got %q, want %s on world rank %d and %s\n%s", j.Reason, code, worldRank, node, j.log())
	}
	wantText(j.t, j.Cause.Evidence, texts...)
}

// noteNodes makes a file for each task with the name of its node.
const noteNodes = "srun sh -c 'echo $RINGSIDE_NODE > node-of-$SLURM_PROCID'\n"

func wantOnce(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if count := strings.Count(text, part); count != 1 {
			t.Errorf("%q comes %d times, want once, in\n%s", part, count, text)
		}
	}
}

func TestBatchJobs(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Slots: 8})
	for name, test := range map[string]func(*testing.T, *testcluster.Cluster){
		"tasks get Slurm's variables, and srun's environment and folder": testTaskVariables,
		"streams stay apart, and input reaches every task":               testStepStreams,
		"output is logged once, under its world rank":                    testTaskLogs,
		"the loss goes on from step to step, and mixes no others":        testLossOverSteps,
		"a failed step gives its code, and the script goes on":           testStepExits,
		"a crash names its task and node":                                testTaskCrash,
		"under a launcher, the world ranks are its children":             testLauncherTasks,
		"a NaN names its task and node":                                  testTaskNaN,
		"a script's own failure names no task":                           testScriptFailure,
		"steps run side by side, or wait for room":                       testConcurrentSteps,
		"a step finds the nodes free that the one before had":            testSequentialSteps,
		"signals reach tasks, and a step's end leaves nothing":           testStepSignals,
		"a cancel sends one SIGTERM, and leaves no process":              testCancelledJob,
		"a task requeues the job on its signal":                          testRequeueByTask,
		"the batch signal reaches the script alone":                      testBatchSignal,
		"srun is found whatever becomes of PATH":                         testSrunOnPath,
		"secrets are masked, and srun's environment is not stored":       testJobSecrets,
	} {
		t.Run(name, func(t *testing.T) {
			test(t, c)
		})
	}
}

func testTaskVariables(t *testing.T, c *testcluster.Cluster) {
	j := submitJob(t, c, "nodes: 2\nranks_per_node: 2\nslurm: {ntasks: 3, args: ['a b'], job_name: demo, output: logs/%x-%j.out}", `#!/bin/bash -e
echo "$1 $SLURM_NTASKS $SLURM_TASKS_PER_NODE [$RANK$WORLD_SIZE$MASTER_ADDR$MASTER_PORT$TORCHELASTIC_RUN_ID]"
scontrol show hostnames
scontrol show hostnames 'gpu[08-09]'
mkdir sub; cd sub
export MINE=set
unset HOME
srun -l sh -c 'echo $SLURM_LOCALID $SLURM_NODEID $SLURMD_NODENAME $SLURM_STEP_ID $MINE ${HOME-unset} ${PWD##*/}' | sort
srun -N1 -n1 -w 127.0.0.2 --export=OTHER=1 sh -c 'echo $SLURM_NODEID $SLURM_STEP_NODELIST $SLURM_NNODES $SLURM_STEP_ID $OTHER [$MINE]'
ssh 127.0.0.2 'echo $SLURMD_NODENAME'
`).finish(spec.Succeeded)
	wantSame(t, "the output", j.file("logs/demo-"+j.ID+".out"), `a b 3 2,1 []
127.0.0.1
127.0.0.2
gpu08
gpu09
0: 0 0 127.0.0.1 0 set unset sub
1: 1 0 127.0.0.1 0 set unset sub
2: 0 1 127.0.0.2 0 set unset sub
0 127.0.0.2 1 1 1 []
127.0.0.2
`)
}

func testStepStreams(t *testing.T, c *testcluster.Cluster) {
	j := submitJob(t, c, "nodes: 2\nslurm: {output: out, error: err}", `
x=$(srun -N1 -n1 sh -c 'echo captured; echo warned >&2')
echo "$x"
head -c 1000000 /dev/urandom > noise
srun sh -c 'cat > copy-$SLURM_PROCID' < noise
srun -N1 -n1 cat noise | cmp - copy-1 && cmp noise copy-0 && echo same
srun -o task-%t.out sh -c 'printf own-$SLURM_PROCID'
`).finish(spec.Succeeded)
	wantSame(t, "the output", j.file("out"), "captured\nsame\n")
	wantSame(t, "the errors", j.file("err"), "warned\n")
	wantSame(t, "task 1's file", j.file("task-1.out"), "own-1")
	wantText(t, j.c.Log(j.Run, client.LogQuery{Rank: new(0)}), "captured\n")
}

func testTaskLogs(t *testing.T, c *testcluster.Cluster) {
	j := submitJob(t, c, fourTasks, `
echo before
srun sh -c 'for step in 1 2; do echo "step $step loss: $SLURM_PROCID.$step"; done'
echo between
srun -l sh -c 'echo teed-$SLURM_PROCID' | tee teed
echo after
`).finish(spec.Succeeded)
	wantOnce(t, j.log(), "before", "between", "after", "loss: 0.1", "loss: 3.2", "teed-0", "teed-3")
	wantOnce(t, j.output(), "before\nstep", "\nbetween\n", "loss: 3.2", "3: teed-3", "\nafter\n")
	wantSame(t, "world rank 2's log", j.logOf(2), "step 1 loss: 2.1\nstep 2 loss: 2.2\nteed-2\n")
	wantSame(t, "the loss", fmt.Sprint(j.c.Series(j.Run, "loss")), fmt.Sprint([]spec.Point{{Step: 1, Value: 0.1}, {Step: 2, Value: 0.2}}))
	own := testcluster.Must(c.Client.Metrics(j.c.Context(), j.ID, client.MetricQuery{Names: []string{"loss"}, Rank: new(3)}))(t)
	if len(own.Series) != 1 || !slices.Equal(own.Series[0].Points, []spec.Point{{Step: 1, Value: 3.1}, {Step: 2, Value: 3.2}}) {
		t.Errorf("world rank 3's loss is %+v, want 3.1 and 3.2", own.Series)
	}
}

func testLossOverSteps(t *testing.T, c *testcluster.Cluster) {
	j := submitJob(t, c, "nodes: 2\nslurm: {}", `
report() { for step; do echo "step $step loss: $((SLURM_PROCID + step))"; done; }
export -f report
srun bash -c 'report 1 2; until [ -e beside ]; do sleep 0.05; done' > first &
until [ -s first ]; do sleep 0.05; done
srun --overlap bash -c 'report 7 8; touch beside'
wait
until [ -e seen ]; do sleep 0.05; done
srun bash -c 'report 2 3 4' > second
tail -n 2 second
`)
	j.c.AwaitLog(j.Run, "loss: 2\n", 2) // so that no point of the last step can overtake one of the first
	j.c.AwaitLog(j.Run, "loss: 9\n", 1)
	if err := os.WriteFile(filepath.Join(j.folder, "seen"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	j.finish(spec.Succeeded)
	wantSame(t, "the loss", fmt.Sprint(j.c.Series(j.Run, "loss")), fmt.Sprint([]spec.Point{{Step: 1, Value: 1}, {Step: 2, Value: 2}, {Step: 3, Value: 3}, {Step: 4, Value: 4}}))
}

func testStepExits(t *testing.T, c *testcluster.Cluster) {
	j := submitJob(t, c, fourTasks, `exec 2> errors
srun sh -c 'exit $SLURM_PROCID'; echo $?
srun sh -c '[ $SLURM_PROCID = 1 ] && kill -KILL $$; exit 200'; echo $?
srun -K sh -c '[ $SLURM_PROCID = 1 ] && exit 3; exec sleep 600'; echo $?
srun -W1 sh -c '[ $SLURM_PROCID = 1 ] || exec sleep 600'; echo $?
srun no-such-program; echo $?
srun --chdir /no/such/folder true; echo $?
srun -n 9 true; echo $?
srun --pty bash; echo $?
scontrol update job 1; echo $?
`).finish(spec.Succeeded)
	wantSame(t, "the codes", strings.Join(strings.Fields(j.output()), " "), "3 137 143 137 2 1 1 255 1")
	wantText(t, j.file("errors"), "srun: error: 127.0.0.2: task 3: Exited with exit code 3", "task 1: Killed", `cannot start "no-such-program"`,
		"/no/such/folder does not exist", "Unable to create step for job "+j.ID+": More processors requested than permitted", "--pty is not supported", `"update job 1" is not supported`)
}

func testTaskCrash(t *testing.T, c *testcluster.Cluster) {
	j := submitJob(t, c, fourTasks, noteNodes+`srun false
srun -K sh -c '[ $SLURM_PROCID = 2 ] || exec sleep 600; echo "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"; exit 1'
`).finish(spec.Failed)
	j.wantCulprit(spec.CauseCUDAOOM, 2, "Tried to allocate")
}

func testTaskNaN(t *testing.T, c *testcluster.Cluster) {
	j := submitJob(t, c, fourTasks+"\non_nonfinite: fail", noteNodes+`srun sh -c '[ $SLURM_PROCID = 3 ] && echo step 1 loss: nan; sleep 600'`).finish(spec.Failed)
	j.wantCulprit(spec.CauseNonfiniteLoss, 3)
}

func testLauncherTasks(t *testing.T, c *testcluster.Cluster) {
	j := submitJob(t, c, "nodes: 2\nranks_per_node: 2\nslurm: {}", `
cat > torchrun <<'END'
echo launching
for rank in $((2 * SLURM_PROCID)) $((2 * SLURM_PROCID + 1)); do echo "[rank$rank]: up"; echo $RINGSIDE_NODE > node-of-$rank; done
[ $SLURM_PROCID = 0 ] || { echo "[rank2]: torch.OutOfMemoryError: CUDA out of memory."; exit 1; }
END
srun sh ./torchrun
`).finish(spec.Failed)
	j.wantCulprit(spec.CauseCUDAOOM, 2)
	wantSame(t, "world rank 1's log", j.logOf(1), "[rank1]: up\n")
}

func testScriptFailure(t *testing.T, c *testcluster.Cluster) {
	j := submitJob(t, c, fourTasks, "srun true\necho no data\nexit 7\n").finish(spec.Failed)
	if j.Cause.WorldRank != nil {
		t.Errorf("the cause names world rank %d, want none", *j.Cause.WorldRank)
	}
	wantText(t, j.Reason, "exited with code 7", "no data")
}

func testConcurrentSteps(t *testing.T, c *testcluster.Cluster) {
	j := submitJob(t, c, "nodes: 2\nslurm: {ntasks: 2}", `
for i in 1 2; do srun -N1 -n1 sh -c 'touch on-$SLURMD_NODENAME; until [ -e go ]; do sleep 0.05; done; touch done-$SLURMD_NODENAME' & done
until [ -e on-127.0.0.1 -a -e on-127.0.0.2 ]; do sleep 0.05; done
srun sh -c 'ls done-$SLURMD_NODENAME' > waited &
srun --overlap touch go
wait
sort waited
`).finish(spec.Succeeded)
	wantText(t, j.output(), "done-127.0.0.1\ndone-127.0.0.2\n")
}

func testSequentialSteps(t *testing.T, c *testcluster.Cluster) {
	j := submitJob(t, c, "nodes: 2\nslurm: {ntasks: 2}", `
for i in $(seq 20); do srun -N1 -n1 printenv SLURMD_NODENAME; done > nodes
echo "on $(sort -u nodes | xargs)."
`).finish(spec.Succeeded)
	wantText(t, j.output(), "on 127.0.0.1.")
}

func testStepSignals(t *testing.T, c *testcluster.Cluster) {
	j := submitJob(t, c, "nodes: 2\nslurm: {}", `
await() { until eval "$1"; do sleep 0.05; done; }
srun sh -c 'trap "echo heard-$SLURM_PROCID; exit" USR1; setsid sleep 600 > /dev/null 2>&1 & echo $! > pid-$SLURM_PROCID; wait' &
await '[ -s pid-0 -a -s pid-1 ]'
kill -USR1 $!
wait
await '! [ -e /proc/$(cat pid-0) -o -e /proc/$(cat pid-1) ]'
srun sh -c 'echo $$ > task-$SLURM_PROCID; exec sleep 600' &
await '[ -s task-0 -a -s task-1 ]'
kill -KILL $!
await '! [ -e /proc/$(cat task-0) -o -e /proc/$(cat task-1) ]'
`).finish(spec.Succeeded)
	wantOnce(t, j.output(), "heard-0", "heard-1")
}

func testCancelledJob(t *testing.T, c *testcluster.Cluster) {
	j := submitJob(t, c, fourTasks, `
srun bash -c 'trap "echo saving-$SLURM_PROCID; left=5" TERM; setsid sleep 600 & echo $! $$ >> pids; echo up; left=-1; until [ $left = 0 ]; do sleep 0.1; left=$((left - 1)); done; echo saved'
`)
	j.c.AwaitLog(j.Run, "up", 4)
	testcluster.Must(c.Client.Cancel(j.c.Context(), j.ID))(t)
	j.finish(spec.Cancelled)
	wantOnce(t, j.output(), "saving-0", "saving-3")
	if saved := strings.Count(j.log(), "saved"); saved != 4 {
		t.Errorf("%d tasks had time to save, want 4", saved)
	}
	for pid := range strings.FieldsSeq(j.file("pids")) {
		if line := commandLine(testcluster.Must(strconv.Atoi(pid))(t)); line != "" {
			t.Errorf("process %s is left: %s", pid, line)
		}
	}
}

// signalSoon makes the job's signal due at once. It is sent to each process as soon as that has a handler.
const signalSoon = "\nnodes: 2\ntimeout: 1h\nsignal: {name: USR1, before: 59m59s}"

func testRequeueByTask(t *testing.T, c *testcluster.Cluster) {
	j := submitJob(t, c, "slurm: {append: true}"+signalSoon, `
[ "$SLURM_RESTART_COUNT" = 1 ] && { echo resumed; exit; }
trap 'echo script heard' USR1
srun bash -c 'trap "[ $SLURM_PROCID = 1 ] && echo asking && scontrol requeue $SLURM_JOB_ID" USR1; while :; do sleep 0.1; done'
`).finish(spec.Succeeded)
	if j.Attempt != 2 || strings.Contains(j.output(), "script heard") {
		t.Errorf("got %d attempts, want 2, and no signal to the script:\n%s", j.Attempt, j.output())
	}
	wantOnce(t, j.output(), "asking", "resumed")
}

func testBatchSignal(t *testing.T, c *testcluster.Cluster) {
	j := submitJob(t, c, "slurm: {signal_batch: true, append: true}"+signalSoon, `
[ "$SLURM_RESTART_COUNT" = 1 ] && { echo resumed; exit; }
listen='trap "echo task heard" USR1; touch up-$1$SLURM_PROCID; while :; do sleep 0.1; done'
srun bash -c "$listen" &
bash -c "$listen" bash child &
until [ -e up-0 -a -e up-1 -a -e up-child0 ]; do sleep 0.05; done
trap 'trap "" TERM; scontrol requeue $SLURM_JOB_ID; exit 0' USR1
wait
`).finish(spec.Succeeded)
	if j.Attempt != 2 || len(j.Warnings) > 0 || strings.Contains(j.output(), "task heard") {
		t.Errorf("got %d attempts and warnings %v, want 2, none, and no signal to a task or a child:\n%s", j.Attempt, j.Warnings, j.output())
	}
}

func testSrunOnPath(t *testing.T, c *testcluster.Cluster) {
	j := submitJob(t, c, "slurm: {}", `#!/usr/bin/env bash
mkdir bin; printf '#!/bin/sh\necho another\n' > bin/srun; chmod +x bin/srun
PATH=$PWD/bin:$PATH
srun echo prepended
PATH=$PWD/bin:/usr/bin:/bin
srun scontrol show hostnames replaced
no-such-program; echo $?
`).finish(spec.Succeeded)
	wantText(t, j.output(), "prepended\nreplaced\n", "line 7: no-such-program: command not found\n127\n")
}

func testJobSecrets(t *testing.T, c *testcluster.Cluster) {
	testcluster.Must(c.Client.SetSecret(t.Context(), "JOB_KEY", "hunter2-hunter2"))(t)
	j := submitJob(t, c, "nodes: 2\nsecrets: [JOB_KEY]\nslurm: {}", `
echo script hunter2-hunter2
export PRIVATE=$(echo etavirp-ylbatceted | rev)
srun -o task.out sh -c 'echo task $JOB_KEY ${#PRIVATE}'
`).finish(spec.Succeeded)
	wantSame(t, "the output", j.output(), "script [secret:JOB_KEY]\n")
	wantSame(t, "the tasks' file", j.file("task.out"), strings.Repeat("task [secret:JOB_KEY] 18\n", 2))
	wantSame(t, "world rank 1's log", j.logOf(1), "task [secret:JOB_KEY] 18\n")
	files := testcluster.Must(filepath.Glob(filepath.Join(c.ServerDir(), "*.db*")))(t)
	if len(files) == 0 {
		t.Fatal("found no database")
	}
	for _, name := range files {
		if stored, _ := os.ReadFile(name); bytes.Contains(stored, []byte("detectably-private")) {
			t.Errorf("%s holds srun's environment in clear", name)
		}
	}
}

func TestStepsOutlastRestartsOfTheServerAndOfAWorker(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{}, func(t *testing.T, c *testcluster.Cluster) {
		j := submitJob(t, c, fourTasks, `
srun sh -c 'echo up; until [ -e away ]; do sleep 0.05; done; echo first-$SLURM_PROCID'
touch asking
srun sh -c 'echo second-$SLURM_PROCID'
`)
		c.AwaitLog(j.Run, "up", 4)
		c.Server.Kill()
		c.Workers["node-2"].Kill()
		if err := os.WriteFile(filepath.Join(j.folder, "away"), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		testenv.Eventually(t, "the first step ends without the server", func() bool {
			_, err := os.Stat(filepath.Join(j.folder, "asking"))
			return err == nil
		})
		c.StartServer()
		c.StartWorker("node-2")
		j.finish(spec.Succeeded)
		wantOnce(t, j.output(), "first-0", "first-3", "second-0", "second-3")
		wantSame(t, "world rank 3's log", j.logOf(3), "up\nfirst-3\nsecond-3\n")
	})
}

func TestConcurrentStepsGetDifferentGPUs(t *testing.T) {
	t.Parallel()
	j := submitJob(t, gpuCluster(t), "ranks_per_node: 2\nslurm: {ntasks: 2}", `
show='echo $SLURM_PROCID:$CUDA_VISIBLE_DEVICES:$SLURM_GPUS_ON_NODE'
for i in 1 2; do srun -n1 --gres=gpu:1 sh -c 'touch on-$CUDA_VISIBLE_DEVICES; until [ -e on-0 -a -e on-1 ]; do sleep 0.05; done' & done
wait
srun sh -c "$show" | sort
srun --gpus-per-task=1 sh -c "$show" | sort
srun -n1 --gres=none sh -c "$show"
srun --gres=gpu:3 true 2>&1 | grep -o 'more GPUs.*'
`).finish(spec.Succeeded)
	wantSame(t, "the output", j.output(), "0:0,1:2\n1:0,1:2\n0:0:2\n1:1:2\n0::\nmore GPUs than the job's 2 on a node\n")
}

func TestAHangInOneTaskIsNamed(t *testing.T) {
	t.Parallel()
	j := submitJob(t, pythonCluster(t), "nodes: 2\nhang_timeout: 3s\ngrace: 1s\nslurm: {}", noteNodes+`
cat > train.py <<'END'
import os, time, torch, torch.distributed as dist
rank = int(os.environ["SLURM_PROCID"])
dist.init_process_group("gloo", init_method="file://" + os.path.abspath("store"), rank=rank, world_size=2)
for step in range(5):
    if rank == 1 and step == 3:
        time.sleep(600)
    dist.all_reduce(torch.ones(1))
END
export PYTHONPATH=$PWD
srun python train.py
`).finish(spec.Failed)
	j.wantCulprit(spec.CauseHang, 1, "train.py")
}
