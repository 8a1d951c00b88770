package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"ringside/client"
	"ringside/spec"
)

// hangs has rank 1 print last and hang, while the others wait for it in a collective.
const hangs = `
import datetime, os, sys, time
import torch, torch.distributed as dist
dist.init_process_group("gloo")
group = dist.new_group(timeout=datetime.timedelta(seconds=int(sys.argv[1])))
def next_batch():
    time.sleep(0.3)
    print("loading")
    time.sleep(1000)
dist.barrier()
print("step 1")
if dist.get_rank() == 1:
    next_batch()
dist.all_reduce(torch.ones(1), group=group)
`

// untilImported keeps a rank talking while PyTorch loads.
const untilImported = `
import threading, time
ready = threading.Event()
def talk():
    while not ready.wait(0.2):
        print("starting")
threading.Thread(target=talk).start()
`

func TestAStallNamesTheRankThatTheOthersWaitFor(t *testing.T) {
	t.Parallel()
	c := pythonCluster(t)
	write(c.Machine, "code/hang.py", untilImported+strings.Replace(hangs, "dist.barrier()", "dist.barrier(); ready.set()", 1))
	run := c.Finish(c.Submit("{kind: command, nodes: 2, stall_timeout: 4s, workdir: code, command: [python, hang.py, 1000]}"), spec.Failed)
	wantCause(t, run, spec.CauseStalled, 1, "rank 1 (node-2)", "waited in all_reduce", "hang.py:16 in next_batch")
	if log := c.Log(run, client.LogQuery{}); strings.Contains(log, "is deprecated") {
		t.Errorf("PyTorch warned of a variable that the spec did not set:\n%s", log)
	}

	// Without the probe, py-spy's stacks tell.
	run = c.Finish(c.Submit("{kind: command, nodes: 2, probe: false, stall_timeout: 2s, workdir: code, command: [python, hang.py, 1000]}"), spec.Failed)
	wantCause(t, run, spec.CauseStalled, 1, "rank 1 (node-2)", "is in next_batch (hang.py:", "its last line: loading")

	run = c.Finish(c.Submit(`{kind: command, ranks_per_node: 2, launch: per_node, probe: false, stall_timeout: 2s, workdir: code,
		command: 'torchrun hang.py 1000 2>&1 | while :; do read -t 0.2 line && { echo $line; up=1; } || [ $up ] || echo starting; done'}`), spec.Failed)
	wantCause(t, run, spec.CauseStalled, 0, "world rank 1 is in next_batch (hang.py:")
	wantWorldRank(t, run.Cause, 1)
}

func TestReadersDoNotHideTheRankThatStalled(t *testing.T) {
	t.Parallel()
	c := pythonCluster(t)
	write(c.Machine, "code/hang.py", `
import os, time
def next_batch():
    time.sleep(1000)
print("ready")
if os.environ["RANK"] == "1":
    next_batch()
time.sleep(1000)
`)
	run := c.Submit("{kind: command, ranks_per_node: 3, readers_per_node: 1, stall_timeout: 2s, workdir: code, command: [python, hang.py]}")
	wantCause(t, c.Finish(run, spec.Failed), spec.CauseStalled, 1, "is in next_batch (hang.py:")
}

func TestATimeoutDoesNotBlameTheRankThatWaited(t *testing.T) {
	t.Parallel()
	c := pythonCluster(t)
	write(c.Machine, "code/hang.py", hangs)
	run := c.Finish(c.Submit("{kind: command, nodes: 2, workdir: code, command: [python, hang.py, 4]}"), spec.Failed)
	wantCause(t, run, spec.CauseCollectiveTimeout, 1, "rank 0 gave up waiting", "hang.py:9 in next_batch")

	run = c.Finish(c.Submit("{kind: command, nodes: 2, probe: false, workdir: code, command: [python, hang.py, 2]}"), spec.Failed)
	wantCause(t, run, spec.CauseCollectiveTimeout, -1, "rank 0 gave up waiting")
	if run.Cause.Node != "" {
		t.Errorf("the cause blames %s", run.Cause.Node)
	}
}

func TestAStallNamesNobodyWhenNothingSinglesOutARankAndKeepsStacksAndDumps(t *testing.T) {
	t.Parallel()
	c := pythonCluster(t)
	// The recorder of a CPU build has no pipe, so the script serves it as ProcessGroupNCCL does.
	write(c.Machine, "code/hang.py", `
import os, pathlib, time
rank = os.environ["RANK"]
pipe = os.environ["TORCH_NCCL_DEBUG_INFO_PIPE_FILE"] + rank + ".pipe"
os.mkfifo(pipe)
listener = os.open(pipe, os.O_RDWR)
def waits_forever():
    os.read(listener, 1)
    pathlib.Path(os.environ["TORCH_FR_DUMP_TEMP_FILE"] + rank).write_text("collectives")
    time.sleep(1000)
time.sleep(int(rank) / 2)
print("last words of", rank)
waits_forever()
`)
	run := c.Finish(c.Submit("{kind: command, nodes: 2, stall_timeout: 3s, workdir: code, command: [python, hang.py]}"), spec.Failed)
	wantCause(t, run, spec.CauseStalled, -1, "nothing singles out a rank")
	c.MustRun("download", run.ID, "stall", "--to", "got")
	stacks, _ := filepath.Glob(filepath.Join(c.Home, "got/stall/stacks-node-2-rank-1-*"))
	dumps, _ := filepath.Glob(filepath.Join(c.Home, "got/stall/flight-recorder-rank-[01]"))
	if len(stacks) != 1 || len(dumps) != 2 {
		t.Fatalf("got %v and %v", stacks, dumps)
	}
	wantText(t, readFile(t, stacks[0]), "waits_forever")
}
