package verdict

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"ringside/formats/runlog"
	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/wire"
)

// blamed words a cause's code, world rank and node, with a dash for each that it lacks.
func blamed(cause *spec.Cause) string {
	if cause == nil {
		return "no cause"
	}
	rank := "-"
	if cause.WorldRank != nil {
		rank = fmt.Sprint(*cause.WorldRank)
	}
	return cause.Code + " " + rank + " " + cmp.Or(cause.Node, "-")
}

// labelled puts a label before each line.
func labelled(label, log string) string {
	return label + strings.ReplaceAll(strings.TrimSuffix(log, "\n"), "\n", "\n"+label) + "\n"
}

func raises(label, exception string) string {
	return labelled(label, "Traceback (most recent call last):\n  File \"train.py\", line 3, in <module>\n"+exception)
}

func losesPeer(label string) string {
	return raises(label, "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.4]:41822")
}

// entry is a rank in torchrun's report. Its pid is 100 more than its rank.
func entry(host string, rank, code int) string {
	return fmt.Sprintf("[0]:\n  host      : %s\n  rank      : %d (local_rank: 0)\n  exitcode  : %d (pid: %d) \n  error_file: <N/A>\n", host, rank, code, 100+rank)
}

func torchrun(root string, others ...string) string {
	return raises("", "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ") +
		"Failures:\n" + strings.Join(others, "") + "Root Cause (first observed failure):\n" + root
}

const (
	closesRank2 = "W0101 api.py:900] Sending process 102 closing signal SIGTERM\n"
	toldToStop  = "W0101 api.py:719] Received 15 death signal, shutting down workers\n"
	ncclOOM     = " [3] include/alloc.h:178 NCCL WARN Cuda failure 'out of memory'\n"
)

func TestALaunchersReportNamesTheRankThatDiedFirst(t *testing.T) {
	deepSpeed := "b-2: [2025-01-01 00:00:00,1] [ERROR] [launch.py:325:sigkill_handler] ['python', '--local_rank=7', '" + strings.Repeat("x", 900) + "'] exits with return code = "
	horovod := raises("", "RuntimeError: Horovod detected that one or more processes exited with non-zero status") + "Process name: 3\nExit code: 137\n"
	for name, c := range map[string]struct{ log, want string }{
		"torchrun: killed":                     {losesPeer("[rank0]: ") + torchrun(entry("b", 3, -9), entry("b", 2, -15)), "killed 3 b"},
		"torchrun: a peer is its root cause":   {losesPeer("[rank0]: ") + torchrun(entry("b", 0, 1), entry("b", 3, -9)), "killed 3 b"},
		"torchrun: a silent exit":              {losesPeer("[rank0]: ") + torchrun(entry("b", 0, 1), entry("b", 3, 5)), "exit 3 b"},
		"torchrun: a segfault":                 {losesPeer("") + torchrun(entry("b", 3, -11), entry("b", 0, 1)), "exit 3 b"},
		"torchrun: only peers":                 {losesPeer("[rank0]: ") + torchrun(entry("b", 0, 1)), "peer-unreachable - -"},
		"torchrun: a peer without a label":     {losesPeer("") + torchrun(entry("b", 0, 1)), "peer-unreachable - -"},
		"torchrun: its own SIGKILL":            {closesRank2 + torchrun(entry("b", 3, 1), entry("b", 2, -9)), "exit 3 b"},
		"torchrun: two are killed":             {torchrun(entry("b", 3, -9), entry("b", 2, -9)), "killed - b"},
		"torchrun: killed on two hosts":        {torchrun(entry("b", 3, -9)) + torchrun(entry("c", 9, -9)), "killed - -"},
		"torchrun: another's SIGTERM":          {torchrun(entry("b", 3, -15), entry("b", 2, -15)), "killed 3 b"},
		"torchrun: a container's id":           {torchrun(entry("0123456789ab", 1, -7)), "shm-too-small 1 -"},
		"torchrun: it quotes the exception":    {torchrun(entry("b", 3, 1) + "  traceback : " + raises("  ", "KeyError: 'label'")[2:]), "exit 3 b"},
		"torchrun: an exception of a peer":     {raises("[rank0]: ", "AssertionError: no answer") + torchrun(entry("b", 3, -9)), "killed 3 b"},
		"torchrun: RDMA lost the dead rank":    {"c:1:1 [0] NCCL WARN NET/IB : Got completion with error 12, opcode 0\n" + torchrun(entry("b", 3, -9)), "killed 3 b"},
		"torchrun: killed long after a hang":   {"[rank0]: Watchdog caught collective operation timeout\n" + torchrun(entry("b", 3, -9)), "collective-timeout - -"},
		"torchrun: the kernel says why":        {torchrun(entry("b", 3, -9)) + "slurmstepd: error: Detected 1 oom_kill event in StepId=1.0.\n", "host-oom 3 b"},
		"torchrun: srun ends the other node":   {labelled("1: ", torchrun(entry("b", 11, 5))) + "srun: error: b: task 1: Exited with exit code 1\n0: " + toldToStop, "exit 11 b"},
		"torchrun: srun says that it's killed": {"srun: error: b: task 1: Killed\n" + labelled("0: ", losesPeer("[rank0]: ")+torchrun(entry("a", 0, 1))), "killed - b"},
		"torchrun: told to stop":               {"1: " + toldToStop + losesPeer("[rank0]: "), "killed - -"},

		"DeepSpeed: killed":  {losesPeer("a-1: [rank0]: ") + deepSpeed + "-9\n", "killed - b-2"},
		"DeepSpeed: an exit": {deepSpeed + "1\n", "exit - b-2"},

		"Horovod: its summary":             {losesPeer("[0]<stderr>:") + horovod, "killed 3 -"},
		"Horovod: the shell says it first": {"[3]<stderr>:bash: line 1: 77 Killed  python train.py\nProcess 3 exit with status code 137.\n", "killed 3 -"},
		"Horovod: its clean-up":            {"Process 2 exit with status code 4.\nTerminating remaining workers after failure of Process 2.\nProcess 0 exit with status code 137.\n", "exit 2 -"},

		"mpirun: a signal":                {losesPeer("[1,0]<stderr>:") + "prterun noticed that process rank 3 with PID 0 on node b exited on signal 9 (Killed).\n", "killed 3 b"},
		"mpirun: a shell's code":          {losesPeer("") + "  Process name: [[4711,1],2]\n  Exit code:    137\n", "killed 2 -"},
		"mpirun: the shell says it first": {"[1,2]<stderr>:Killed\n  Process name: [[4711,1],2]\n  Exit code:    137\n", "killed 2 -"},
		"mpirun: an abort":                {"MPI_ABORT was invoked on rank 5 in communicator MPI_COMM_WORLD\n", "exit 5 -"},

		"srun: killed":             {losesPeer("0: ") + "srun: error: b: task 3: Killed\nsrun: error: a: tasks 0-2: Exited with exit code 1\n", "killed 3 b"},
		"srun: the peers go first": {losesPeer("0: ") + "srun: error: a: tasks 0-2: Exited with exit code 1\nsrun: error: b: task 3: Killed\n", "killed 3 b"},
		"srun: a bus error":        {"srun: error: b: task 3: Bus error (core dumped)\n", "shm-too-small 3 b"},
		"srun: its clean-up":       {"srun: error: b: task 3: Exited with exit code 2\nsrun: Terminating StepId=1.0\nsrun: error: a: task 0: Killed\n", "exit 3 b"},
		"srun: a newer clean-up":   {"srun: launch/slurm: _step_signal: Terminating StepId=1.0\nsrun: error: a: task 0: Killed\n" + losesPeer("1: "), "peer-unreachable - -"},
		"srun: the time limit":     {"slurmstepd: error: *** STEP 1.0 ON a CANCELLED AT 2025-01-01T00:00:00 DUE TO TIME LIMIT ***\nsrun: error: a: task 0: Killed\n", "time-limit - -"},

		"spawn":      {raises("", "torch.multiprocessing.spawn.ProcessExitedException: process 1 terminated with signal SIGKILL"), "killed - -"},
		"accelerate": {raises("", "subprocess.CalledProcessError: Command '['python']' died with <Signals.SIGKILL: 9>."), "killed - -"},
		"Lightning":  {"[rank: 1] Child process with PID 7 terminated with code -9. Forcefully terminating all other processes\n", "killed - -"},
		"a shell":    {"run.sh: line 4:  7311 Killed                  python train.py\n", "killed - -"},
	} {
		if got := blamed(readText(t, c.log).Cause); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestALibrarysLinesGiveTheNodeOrTheRankThatTheyAgreeOn(t *testing.T) {
	const (
		npu  = "[ERROR] 2025-01-01-00:00:00 (PID:7, Device:5, RankID:13) ERR02200 DIST call hccl api failed.\n"
		busy = "EJ0001: [PID: %d] 2025-01-01-00:00:00.1 Failed to initialize the HCCP process.\n"
	)
	for log, want := range map[string]string{
		"b.example:7:8" + ncclOOM:                                              "cuda-oom - b.example",
		"b:7:8" + ncclOOM + "b:9:10" + ncclOOM:                                 "cuda-oom - b",
		"b:7:8" + ncclOOM + "c:7:8" + ncclOOM + "b:7:8" + ncclOOM:              "cuda-oom - -",
		"b:7:8" + ncclOOM + "[rank3]: Cuda failure 'out of memory'":            "cuda-oom 3 b",
		"b:7:8" + ncclOOM + "b:9:10" + ncclOOM + "[rank3]: CUDA out of memory": "cuda-oom - b",
		"b:7:8" + ncclOOM + torchrun(entry("c", 9, 1)):                         "cuda-oom - b",
		"b:7:8 [0] misc/socket.cc:9 NCCL WARN Connection reset by peer":        "peer-unreachable - -",
		fmt.Sprintf(busy, 7) + npu:                                             "invalid-device 13 -",
		npu + fmt.Sprintf(busy, 8):                                             "invalid-device - -",
		npu + fmt.Sprintf(busy, 7) + fmt.Sprintf(busy, 8):                      "invalid-device - -",
	} {
		if got := blamed(readText(t, log).Cause); got != want {
			t.Errorf("got %s, want %s from\n%s", got, want, log)
		}
	}
}

// ended is a process on a node of its own, which exits at that second.
func ended(process int, second int64, exit wire.Exit, log string) Ending {
	var reading runlog.Reading
	reading.Write([]byte(log), &runlog.Watch{}, nil)
	exit.At = time.Unix(second, 0)
	ending := Ending{Rank: process, Node: fmt.Sprint("node-", process), Exit: &exit, Nodes: []string{"node-0", "node-1"}}
	ending.TakeLog(&reading.Failures)
	return ending
}

func TestOnlyASignalThatRingsideDidNotSendIsACause(t *testing.T) {
	var (
		failed     = wire.Exit{Code: 1}
		stopped    = wire.Exit{Code: 1, Stopped: true}
		killed     = wire.Exit{Code: 137, Signal: "SIGKILL"}
		killedByUs = wire.Exit{Code: 137, Signal: "SIGKILL", Stopped: true}
		peers      = ended(0, 1, failed, losesPeer("[rank0]: ")+torchrun(entry("a", 0, 1)))
		report     = torchrun(entry("b", 3, -9))
	)
	for name, c := range map[string]struct {
		spec    *spec.Spec
		endings []Ending
		want    string
	}{
		"a rank is killed":               {perRank, []Ending{peers, ended(1, 2, killed, "")}, "killed 1 node-1"},
		"its shell passes that on":       {perRank, []Ending{peers, ended(1, 2, wire.Exit{Code: 137}, "")}, "killed 1 node-1"},
		"a rank gets a bus error":        {perRank, []Ending{peers, ended(1, 2, wire.Exit{Code: 135, Signal: "SIGBUS"}, "")}, "shm-too-small 1 node-1"},
		"we kill a rank":                 {perRank, []Ending{peers, ended(1, 2, killedByUs, "Killed\n")}, "peer-unreachable - -"},
		"its launcher ends last":         {perNode, []Ending{peers, ended(1, 2, failed, report)}, "killed 3 node-1"},
		"we stop it after its report":    {perNode, []Ending{peers, ended(1, 2, stopped, report)}, "killed 3 node-1"},
		"the same for a segfault":        {perNode, []Ending{peers, ended(1, 2, stopped, torchrun(entry("b", 3, -11)))}, "exit 3 node-1"},
		"we stop the other launcher":     {perNode, []Ending{ended(0, 2, stopped, toldToStop), ended(1, 1, failed, report)}, "killed 3 node-1"},
		"a launcher reports our SIGTERM": {perNode, []Ending{peers, ended(1, 2, stopped, torchrun(entry("b", 3, -15)))}, "peer-unreachable - -"},
		"a launcher kills after that":    {perNode, []Ending{peers, ended(1, 2, stopped, toldToStop+report)}, "peer-unreachable - -"},
		"another stops one launcher":     {perNode, []Ending{ended(0, 2, stopped, toldToStop), ended(1, 1, failed, toldToStop)}, "killed - node-1"},
		"a leader's log has our node":    {leader, []Ending{ended(0, 1, failed, torchrun(entry("node-1.example", 3, -9)))}, "killed 3 node-1"},
		"a leader passes a signal on":    {leader, []Ending{ended(0, 1, wire.Exit{Code: 137}, "")}, "killed - -"},
		"a leader is killed":             {leader, []Ending{ended(0, 1, killed, "")}, "killed - node-0"},
		"a leader's log has another":     {leader, []Ending{ended(0, 1, failed, report)}, "killed 3 -"},
	} {
		if got := blamed(FirstCause(c.spec, nil, c.endings)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestEveryCaseGivesItsCauseBehindAnyPrefix(t *testing.T) {
	var expected map[string]struct {
		Cause, Node string
		Rank        *int
	}
	data, err := os.ReadFile(testenv.NeedData(t, "cases", "expected.json"))
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(data, &expected); err != nil {
		t.Fatal(err)
	}
	// A task's label is a world rank unless the log has a better one.
	prefixes := map[string]bool{"": false, "gpu-7: ": false, "[0] ": false, "[pod/a/b] ": false, "(Worker pid=7) ": false, "[default0]:": false,
		"2025-01-01T00:00:00.1Z ": false, "trainer-1  | ": false, " 21: ": true, "[1,21]<stderr>:": true, "[21]<stderr>:": true}
	for name, want := range expected {
		plain, err := os.ReadFile(testenv.NeedData(t, "cases", name))
		if err != nil {
			t.Fatal(err)
		}
		for prefix, isTask := range prefixes {
			cause := readText(t, strings.ReplaceAll(labelled(prefix, string(plain)), "\n", "\r\n")).Cause
			rank := orZero(cause).WorldRank
			if isTask && orZero(rank) == 21 && want.Rank == nil {
				rank = nil
			}
			switch {
			case orZero(cause).Code != want.Cause:
				t.Errorf("%s behind %q: got %s, want %q", name, prefix, blamed(cause), want.Cause)
			case cause == nil:
			case (rank == nil) != (want.Rank == nil) || orZero(rank) != orZero(want.Rank):
				t.Errorf("%s behind %q: got %s, want rank %d or none", name, prefix, blamed(cause), orZero(want.Rank))
			case want.Node != "" && cause.Node != want.Node, !strings.Contains(string(plain), cause.Node):
				t.Errorf("%s behind %q: got %s, want the node %q", name, prefix, blamed(cause), want.Node)
			}
		}
	}
}

func TestACauseSaysWhatItPointsAt(t *testing.T) {
	for log, want := range map[string]spec.Origin{
		"CUDA out of memory":                                      spec.OriginProgram,
		raises("", "KeyError: 'label'"):                           spec.OriginProgram,
		raises("", "OSError: [Errno 5] Input/output error"):       spec.OriginNone,
		"NVRM: Xid (PCI:0000:1b:00): 119, Timeout":                spec.OriginNode,
		"NVML: Driver/library version mismatch":                   spec.OriginNode,
		"CUDA error: uncorrectable NVLink error detected":         spec.OriginNode,
		"Failed to bind NVLink SHARP (NVLS) : CUDA error 401 ''":  spec.OriginNode,
		"CUDA error: no kernel image is available":                spec.OriginProgram,
		"NCCL WARN Call to ibv_modify_qp failed with error Timed": spec.OriginNetwork,
		torchrun(entry("b", 3, -9)):                               spec.OriginNone,
	} {
		if got := readText(t, log).Cause.PointsAt; got != want {
			t.Errorf("got %q, want %q from\n%s", got, want, log)
		}
	}
}
