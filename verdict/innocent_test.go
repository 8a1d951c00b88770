package verdict

import (
	"fmt"
	"strings"
	"testing"

	"ringside/spec"
	"ringside/wire"
)

const (
	storeIsGone = "[rank1]:[W101 00:00:01.1 TCPStore.cpp:125] [c10d] recvValue failed on SocketImpl(fd=3, addr=[b]:5000, remote=[a]:29500): failed to recv, got 0 bytes\n" +
		`[rank1]:[W101 00:00:01.2 ProcessGroupNCCL.cpp:1662] Failed to check the "should dump" flag on TCPStore, (maybe TCPStore server has shut down too early)` + "\n"
	leavesGroup = "[rank0]:[W101 00:00:00.1 ProcessGroupNCCL.cpp:1479] Warning: WARNING: destroy_process_group() was not called before program exit\n"
	trains      = "step 1 loss 2.5\nstep 2 loss 2.4\nstep 3 loss 2.3\n"
	retriesOut  = "a:1:1 [0] NCCL WARN NET/IB : Got completion with error 12, opcode 0\n"
	whileAt     = "\nDuring handling of the above exception, another exception occurred:\n\n"
)

func TestTheStoreGoingAwayIsNoCauseAtTheEndOfAHealthyRun(t *testing.T) {
	for name, c := range map[string]struct{ log, want string }{
		"after training":            {trains + storeIsGone, "no cause"},
		"after rank 0 has left":     {leavesGroup + storeIsGone, "no cause"},
		"before DeepSpeed's report": {storeIsGone + "[INFO] [launch.py:351:main] Process 7311 exits successfully.\n", "no cause"},
		"with nothing else":         {storeIsGone, "peer-unreachable - -"},
		"and the launcher fails":    {trains + storeIsGone + torchrun(entry("b", 1, 1)), "peer-unreachable - -"},
		"and srun's task fails":     {trains + storeIsGone + "srun: error: b: task 1: Aborted\n", "peer-unreachable - -"},
		"as an exception":           {trains + raises("", "torch.distributed.DistNetworkError: failed to recv, got 0 bytes"), "peer-unreachable - -"},
	} {
		if got := blamed(readText(t, c.log).Cause); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestWhatAHealthyProgramOutlivesNeitherIsACauseNorHidesOne(t *testing.T) {
	const (
		header    = "Traceback (most recent call last):\n"
		finalizer = "  File \"/usr/lib/python3.9/multiprocessing/util.py\", line 300, in _run_finalizers\n    finalizer()\n"
		busy      = "OSError: [Errno 16] Device or resource busy: '.nfs00000001'\n"
	)
	for name, log := range map[string]string{
		"a loader's finalizer":    header + finalizer + "FileNotFoundError: [Errno 2] No such file or directory: '/tmp/pymp-1'\n",
		"two of them at once":     header + header + finalizer + finalizer + busy + busy,
		"a function at exit":      "Error in atexit._run_exitfuncs:\n" + raises("", "ValueError: I/O operation on closed file"),
		"NumPy's own warning":     raises("", "AttributeError: _ARRAY_API not found"),
		"its header alone":        "Traceback (most recent call last):  File \"a.py\", line 1, in <module>\n    import torch\na.py:1: UserWarning: Failed to initialize NumPy\nLearningRate: 0.1\n",
		"an optional import":      "Could not import flash_attn: ImportError: flash_attn_2_cuda.so: undefined symbol: _ZN3c10\n",
		"a header long ago":       header + strings.Repeat("loading\n", 600) + "DeepSpeed: on\n",
		"a watcher's limit":       "OSError: [Errno 28] inotify watch limit reached: No space left on device\n",
		"a monitor that is ended": "run.sh: line 9:   77 Killed                  nvidia-smi dmon > gpu.txt\n",
	} {
		if got := readText(t, log).Cause; got != nil {
			t.Errorf("%s: got %s: %s", name, blamed(got), got.Evidence)
		}
		if got := readText(t, log+raises("", "KeyError: 'label'")).Cause; orZero(got).Evidence != "KeyError: 'label'" {
			t.Errorf("%s, before an exception: got %s: %s", name, blamed(got), orZero(got).Evidence)
		}
	}
}

func TestALogNamesNoRankOrNodeThatOnlyFollowed(t *testing.T) {
	const (
		cancelled = "0: slurmstepd-a: error: *** STEP 1.0 ON a CANCELLED AT 2025-01-01T00:00:00 DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ***\n"
		taskFails = "srun: error: a: task 0: Exited with exit code 1\n"
	)
	ecc := raises("", "RuntimeError: CUDA error: uncorrectable ECC error encountered")
	for name, c := range map[string]struct{ log, want string }{
		"the store's pipe breaks":      {raises("[rank2]: ", "torch.distributed.DistNetworkError: Broken pipe") + torchrun(entry("b", 2, 1)), "peer-unreachable - -"},
		"the same in an old PyTorch":   {raises("[rank2]: ", "RuntimeError: Broken pipe"), "peer-unreachable - -"},
		"NCCL is aborted":              {losesPeer("[rank0]: ") + raises("[rank2]: ", "RuntimeError: NCCL communicator was aborted on rank 2.") + torchrun(entry("b", 2, 1)), "peer-unreachable - -"},
		"torchrun kills a stuck peer":  {losesPeer("[rank2]: ") + closesRank2 + torchrun(entry("b", 2, -9)), "peer-unreachable - -"},
		"srun ends the rest":           {losesPeer("0: ") + taskFails + "srun: error: a: task 1: Terminated\nsrun: error: b: task 2: Killed\n", "peer-unreachable - -"},
		"Horovod ends the rest":        {losesPeer("[0]<stderr>:") + "Process 0 exit with status code 1.\nProcess 1 exit with status code 143.\n", "peer-unreachable - -"},
		"a rank is told to dump":       {losesPeer("[rank0]: ") + "[rank1]:[E101 a.cpp:1] Received a dump signal due to a collective timeout from rank 3\n" + torchrun(entry("a", 1, -6)), "peer-unreachable - -"},
		"NCCL's last error is a peer":  {raises("[rank1]: ", "torch.distributed.DistBackendError: NCCL error\nLast error:\nsocketProgress: Connection closed by remote peer b<1>"), "peer-unreachable - -"},
		"another rank crashes":         {ecc + torchrun(entry("b", 9, 1)) + torchrun(entry("a", 0, -11)), "gpu-ecc - -"},
		"the crash is the cause":       {"Fatal Python error: Segmentation fault\n" + torchrun(entry("a", 0, -11)), "exit 0 a"},
		"a loader's queue is empty":    {raises("[rank0]: ", "_queue.Empty") + "[rank0]: The above exception was the direct cause of the following exception:\n" + raises("[rank3]: ", "KeyError: 0"), "exit 3 -"},
		"srun kills with no notice":    {taskFails + "srun: error: b: task 1: Killed\n", "exit 0 a"},
		"a task's rank lost a peer":    {losesPeer("1: ") + labelled("1: ", torchrun(entry("b", 11, 1))), "peer-unreachable - -"},
		"training outlives a death":    {"srun: error: b: task 1: Killed\n" + trains + "step 4 loss 2.2\n", "no cause"},
		"a peer exits before the rank": {ecc + losesPeer("") + taskFails, "gpu-ecc - -"},
		"no peer has failed":           {ecc + taskFails, "gpu-ecc 0 a"},
		"a survivor is cancelled":      {taskFails + cancelled, "node-lost - -"},
		"srun names the lost node":     {"srun: error: Node failure on b\n" + cancelled + taskFails, "node-lost - b"},
		"a rank has got one call on":   {strings.Join(allTimeOut(call(8, "ALLREDUCE", 64), call(7, "ALLREDUCE", 64), call(7, "ALLREDUCE", 64)), ""), "collective-timeout - -"},
		"a new epoch loses a peer":     {raises("[rank0]: ", "StopIteration") + labelled("[rank0]: ", whileAt) + losesPeer("[rank0]: "), "peer-unreachable - -"},
		"the data has run out":         {raises("[rank3]: ", "StopIteration") + losesPeer("[rank0]: "), "exit 3 -"},
		"a clean-up loses a peer":      {raises("[rank0]: ", "KeyError: 'label'") + labelled("[rank0]: ", whileAt) + losesPeer("[rank0]: "), "exit 0 -"},
	} {
		if got := blamed(readText(t, c.log).Cause); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestAStopAfterARanksFailureDoesNotHideItsError(t *testing.T) {
	const failure = "torch.distributed.DistBackendError: NCCL error in: a.cpp:1, unhandled cuda error"
	log := raises("[rank3]: ", failure) + torchrun(entry("b", 3, 1)) + toldToStop
	if got := readText(t, log).Cause.Evidence; got != failure {
		t.Errorf("got %q, want %q", got, failure)
	}
}

func TestAHostThatTwoNodesMayBeNamesNeither(t *testing.T) {
	ending := ended(0, 1, wire.Exit{Code: 1}, torchrun(entry("b", 3, -9)))
	ending.Nodes = []string{"b.east", "b.west"}
	if got, want := blamed(FirstCause(leader, nil, []Ending{ending})), "killed 3 -"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAKnownFaultCountsAtAnyLevelOfALogger(t *testing.T) {
	log := raises("{pod_manager.py:1} INFO - ", "torch.OutOfMemoryError: CUDA out of memory.")
	if got, want := blamed(readText(t, log).Cause), "cuda-oom - -"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestANodeThatLostItsPeerIsNotNamedForEndingFirst(t *testing.T) {
	var (
		failed    = wire.Exit{Code: 1}
		stopped   = wire.Exit{Code: 1, Stopped: true}
		overRDMA  = ended(0, 1, failed, retriesOut+torchrun(entry("a", 0, -6)))
		inNCCL    = ended(0, 1, failed, raises("[rank0]: ", "torch.distributed.DistBackendError: NCCL error in: a.cpp:1, unhandled system error")+torchrun(entry("a", 0, 1)))
		killed    = torchrun(entry("b", 3, -9))
		overflows = raises("[rank3]: ", "torch.OutOfMemoryError: CUDA out of memory.")
	)
	for name, c := range map[string]struct {
		endings []Ending
		want    string
	}{
		"RDMA loses a killed rank":     {[]Ending{overRDMA, ended(1, 2, failed, killed)}, "killed 3 node-1"},
		"we stop that rank's launcher": {[]Ending{overRDMA, ended(1, 2, stopped, killed)}, "killed 3 node-1"},
		"RDMA loses a full rank":       {[]Ending{overRDMA, ended(1, 2, failed, overflows)}, "cuda-oom 3 node-1"},
		"NCCL does not say why":        {[]Ending{inNCCL, ended(1, 2, stopped, killed)}, "killed 3 node-1"},
		"the peer only lost it too":    {[]Ending{overRDMA, ended(1, 2, failed, losesPeer("[rank3]: "))}, "ib-retry-exceeded 0 node-0"},
		"the peer crashes on aborting": {[]Ending{overRDMA, ended(1, 2, failed, torchrun(entry("b", 3, -11)))}, "ib-retry-exceeded 0 node-0"},
		"we kill the peer":             {[]Ending{overRDMA, ended(1, 2, wire.Exit{Code: 137, Signal: "SIGKILL", Stopped: true}, "Killed\n")}, "ib-retry-exceeded 0 node-0"},
		"the peer is told to stop":     {[]Ending{overRDMA, ended(1, 2, failed, toldToStop)}, "ib-retry-exceeded 0 node-0"},
		"the peer is killed itself":    {[]Ending{overRDMA, ended(1, 2, wire.Exit{Code: 137, Signal: "SIGKILL"}, "")}, "killed - node-1"},
		"it tells of a lost node":      {[]Ending{ended(0, 1, failed, "srun: error: Node failure on b\n")}, "node-lost - -"},
		"the first has crashed":        {[]Ending{ended(0, 1, failed, torchrun(entry("a", 0, -11))), ended(1, 2, failed, raises("", "KeyError: 0"))}, "exit 0 node-0"},
		"a shell passes our kill on":   {[]Ending{ended(0, 1, failed, losesPeer("")), ended(1, 2, wire.Exit{Code: 137, Stopped: true}, "Killed\n")}, "peer-unreachable - -"},
	} {
		if got := blamed(FirstCause(perNode, nil, c.endings)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

// One such run would otherwise take each node in turn out of service.
func TestWhatAProgramCanBringAboutDoesNotPointAtTheNode(t *testing.T) {
	for _, log := range []string{
		"RuntimeError: DataLoader worker (pid 3) is killed by signal: Bus error.",
		torchrun(entry("b", 3, -7)),
		"RuntimeError: The NVIDIA driver on your system is too old (found version 12020).",
		"CUDA driver version is insufficient for CUDA runtime version",
		"CUDA error: the provided PTX was compiled with an unsupported toolchain.",
		"Error 803: system has unsupported display driver / cuda driver combination",
		"RuntimeError: CUDA_ERROR_INVALID_PTX",
		"RuntimeError: CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error",
		"NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory",
		"b:1:1 [0] transport/nvls.cc:598 NCCL WARN Cuda failure 1 'invalid argument'",
		"Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2097152 : CUDA error 2 'out of memory'.",
		"EJ0001: Failed to initialize the HCCP process. Reason: Maybe the last training process is running.",
	} {
		if got := readText(t, log).Cause.PointsAt; got != spec.OriginNone {
			t.Errorf("got %q, want none from\n%s", got, log)
		}
	}
}

// hydra is an entry of the report of MPICH's mpiexec, and intelHydra one of Intel MPI's.
func hydra(host string, code int) string {
	return fmt.Sprintf("=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES\n=   PID 77 RUNNING AT %s\n=   EXIT CODE: %d\n=   CLEANING UP REMAINING PROCESSES\n", host, code)
}

func intelHydra(host string, rank int, end string) string {
	return fmt.Sprintf("=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES\n=   RANK %d PID 77 RUNNING AT %s\n=   %s\n", rank, host, end)
}

func TestMPIsReportsAreReadInEachOfTheirForms(t *testing.T) {
	const killed = "KILLED BY SIGNAL: 9 (Killed)"
	for name, c := range map[string]struct{ log, want string }{
		"Open MPI 5: two lines":    {losesPeer("") + "prterun noticed that process rank 3 with PID 77 on node b exited on\nsignal 9 (Killed).\n", "killed 3 b"},
		"Open MPI: a blank ends":   {"mpiexec noticed that process rank 3 with PID 77 on node b exited on \nsignal 6 (Aborted).\n", "exit 3 b"},
		"MPICH: a segfault":        {losesPeer("[0] ") + hydra("b", 139), "exit - b"},
		"MPICH: with no core":      {hydra("me@b", 7), "shm-too-small - b"},
		"MPICH: maybe its kill":    {hydra("b", 9), "killed - -"},
		"MPICH: its clean-up":      {raises("", "KeyError: 'label'") + hydra("b", 9), "exit - -"},
		"MPICH: an abort":          {"application called MPI_Abort(MPI_COMM_WORLD, 1) - process 5\n" + hydra("b", 9), "exit 5 -"},
		"Intel MPI: one crashes":   {intelHydra("a", 0, killed) + intelHydra("b", 1, "KILLED BY SIGNAL: 11 (Segmentation fault)") + intelHydra("b", 2, killed), "exit 1 b"},
		"Intel MPI: one aborts":    {intelHydra("a", 0, killed) + intelHydra("b", 1, "KILLED BY SIGNAL: 6 (Aborted)"), "exit 1 b"},
		"Intel MPI: all are gone":  {intelHydra("a", 0, killed) + intelHydra("b", 1, killed), "killed - -"},
		"Intel MPI: a peer aborts": {losesPeer("[rank1]: ") + intelHydra("b", 1, "KILLED BY SIGNAL: 6 (Aborted)"), "peer-unreachable - -"},
	} {
		if got := blamed(readText(t, c.log).Cause); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
