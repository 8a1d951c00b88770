package runlog

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"ringside/formats/textfile"
	"ringside/internal/testenv"
	"ringside/spec"
)

const traceback = "Traceback (most recent call last):\n  File \"train.py\", line 3, in <module>\n"

var failingLines = map[string][]string{
	spec.CausePortInUse: {"OSError: [Errno 98] Address already in use", "DistNetworkError: port: 29500, code: -98, name: EADDRINUSE"},
	spec.CauseCollectiveTimeout: {
		"[E ProcessGroupNCCL.cpp:1] [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7) ran for 600001 milliseconds",
		"RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:81] Timed out waiting 5000ms for recv operation to complete",
		"torch.distributed.DistStoreError: Timed out after 601 seconds waiting for clients. 1/2 clients joined.",
	},
	spec.CauseDuplicateGPU:  {"a:1:1 [0] init.cc:9 NCCL WARN Duplicate GPU detected : rank 1 and rank 0 both on CUDA device 1b000"},
	spec.CauseInvalidDevice: {"RuntimeError: CUDA error: invalid device ordinal", "a: Test CUDA failure common.cu:9 'invalid device ordinal'"},
	spec.CauseCUDAOOM: {
		"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB", "RuntimeError: CUDA error: out of memory", "HIP out of memory.",
		"a:1:1 [0] NCCL WARN Cuda failure 2 'out of memory'", "a: Test CUDA failure common.cu:9 'out of memory'", "Out of memory error on GPU 0.",
	},
	spec.CauseHostOOM: {
		"[12.3] Memory cgroup out of memory: Killed process 77 (python)", "slurmstepd: error: Detected 1 oom_kill event in StepId=1.0.",
		"MemoryError", "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes",
	},
	spec.CauseShmTooSmall: {
		"a:1:1 [0] NCCL WARN Error while creating shared memory segment /dev/shm/nccl-x (size 9637888)",
		"a:1:1 [0] NCCL WARN Error: failed to extend /dev/shm/nccl-x to 9637892 bytes",
		"RuntimeError: DataLoader worker (pid 3) is killed by signal: Bus error.",
	},
	spec.CauseBadSocketIfname: {"a:1:1 [0] NCCL WARN Bootstrap : no socket interface found", "RuntimeError: ifa != nullptr. Unable to find address for: eth9"},
	spec.CausePeerUnreachable: {
		"a:1:1 [0] NCCL WARN socketStartConnect: Connect to 10.0.0.2<4000> failed : No route to host",
		"RuntimeError: Gloo connectFullMesh failed with [pair.cc:144] no error", "RuntimeError: Connection reset by peer",
		"[E socket.cpp:9] [c10d] The client socket has timed out after 60s while trying to connect to (a, 29500).",
		"a:1:1 [0] NCCL WARN NET/IB : Got completion from peer 10.0.0.2<1> with error 5, opcode 0, len 12, vendor err 249",
	},
	spec.CauseRDMAMemlock: {"a:1:1 [0] NCCL WARN Call to ibv_reg_mr failed", "NCCL WARN Call to ibv_create_cq failed with error Cannot allocate memory"},
	spec.CauseIBRetryExceeded: {
		"a:1:1 [0] NCCL WARN NET/IB : Got completion with error 12, opcode 0, len 0, vendor err 129",
		"a:1:1 [0] NCCL WARN NET/IB: Got completion from peer 10.0.0.2<1> with status=12 opcode=0",
		"a:1:1 [0] NCCL WARN NET/IB: Got completion from peer 10.0.0.2<1> with status=IBV_WC_RETRY_EXC_ERR(12)",
	},
	spec.CauseDriverMismatch:    {"Failed to initialize NVML: Driver/library version mismatch", "CUDA driver version is insufficient for CUDA runtime version"},
	spec.CauseFabricManagerDown: {"UserWarning: CUDA initialization: Error 802: system not yet initialized"},
	spec.CauseMissingLibrary: {
		"ImportError: libcudnn.so.9: cannot open shared object file: No such file or directory",
		"./a: error while loading shared libraries: libnccl.so.2: cannot open shared object file: No such file or directory",
	},
	spec.CauseMissingModule: {"ModuleNotFoundError: No module named 'apex'", "/usr/bin/python3: No module named torch", traceback + "ModuleNotFoundError: No module named 'debug'"},
	spec.CauseMissingPath: {
		"FileNotFoundError: [Errno 2] No such file or directory: '/data'", "bash: line 1: torchrun: command not found", "sh: 1: mpirun: not found",
		"python: can't open file 'train.py': [Errno 2] No such file or directory",
	},
	spec.CauseCUDAIllegalAccess: {"RuntimeError: CUDA error: an illegal memory access was encountered", "NVRM: Xid (PCI:0000:1b:00): 31, pid=7"},
	spec.CauseGPUECC:            {"RuntimeError: CUDA error: uncorrectable ECC error encountered", "NVRM: Xid (0000:1b:00): 48, pid=7", "NVRM: Xid (PCI:0000:1b:00): 94, Contained"},
	spec.CauseGPUFellOffBus:     {"NVRM: Xid (0000:1b:00): 79, pid=7", "NVRM: GPU 0000:1b:00.0: GPU has fallen off the bus."},
	spec.CauseNCCLMismatch: {
		"a:1:1 [0] init.cc:1043 NCCL WARN Mismatched NCCL version detected : rank 8 version 22703 rank 0 version 23007",
		"a:1:1 [0] ras/ras.cc:415 NCCL WARN NCCL version mismatch with remote peer 10.0.0.2<4711> (local: 2.30.7, remote 2.27.3)",
	},
	spec.CauseIMEXDown:          {"a:1:1 [0] mnnvl.cc:74 NCCL WARN MNNVL (cliqueSize 8) is available but not working on this system. Check the IMEX channel configuration"},
	spec.CauseWrongResult:       {"# Out of bounds values : 3 FAILED"},
	spec.CauseNonfiniteGradient: {"Exception: Current loss scale already at minimum - cannot decrease scale anymore. Exiting run."},
	spec.CauseNonfiniteLoss:     {"AssertionError: Rank 3: found NaN in local forward loss calculation."},
	spec.CauseTimeLimit:         {"slurmstepd: error: *** JOB 1 ON a CANCELLED AT 2025-01-01T00:00:00 DUE TO TIME LIMIT ***"},
	spec.CauseNodeLost:          {"slurmstepd: error: *** JOB 1 ON a CANCELLED AT 2025-01-01T00:00:00 DUE TO NODE FAILURE ***"},
	spec.CauseExit: {traceback + "ValueError: bad shape", "Segmentation fault (core dumped)", "srun: error: a: task 3: Exited with exit code 1", "NVRM: Xid (PCI:0000:1b:00): 119, Timeout",
		"NVRM: Xid (PCI:0000:1b:00): 109, pid=7, name=python, Ch 00000008, errorString CTX SWITCH TIMEOUT, Info 0x58005"},
	spec.CauseGPUNVLink: {
		"NVRM: Xid (PCI:0019:01:00): 149, NETIR_LINK_EVT Fatal XC0 i0 Link 14 (0x025001c6 0x00000000)",
		"[753.4] nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 63 LTSSM Fault Up",
	},
}

const healthyLog = `a:1:1 [0] NCCL INFO NET/Plugin : Plugin load (libnccl-net.so) returned 2 : libnccl-net.so: cannot open shared object file: No such file or directory
a:1:1 [0] NCCL INFO NET/Plugin: Could not find: libnccl-net.so. Using internal network plugin.
a:1:1 [0] misc/ibvwrap.cc:63 NCCL WARN Failed to open libibverbs.so[.1]
libibverbs: Warning: couldn't load driver 'libmlx4-rdmav34.so': libmlx4-rdmav34.so: cannot open shared object file: No such file or directory
libibverbs: Warning: RLIMIT_MEMLOCK is 32768 bytes.
a:1:1 [0] NCCL INFO NET/IB : No device found.
a:1:1 [0] NCCL INFO Using network Socket
a:1:1 [0] NCCL INFO Call to connect returned Connection refused, retrying
[W101 00:00:00.1 socket.cpp:752] [c10d] The client socket has failed to connect to [localhost]:29500 (errno: 111 - Connection refused).
2025-01-01 00:00:00.1: W dso_loader.cc:64] Could not load dynamic library 'libnvinfer.so.7'; dlerror: libnvinfer.so.7: cannot open shared object file
WARNING: flash attention is off: ModuleNotFoundError: No module named 'flash_attn'
df: /home/u/.triton/autotune: No such file or directory
    if "CUDA out of memory" in str(error):
[INFO] OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 1024, reducing to 512
NVRM: Xid (PCI:0000:79:00): 63, Row remapper
nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 79, Non-fatal
NVRM: Xid (PCI:0018:01:00): 145, RLW_RXPIPE Nonfatal XC0 i0 Link 13 (0x0409a0c2 0x00000008)
E cuda_driver.cc:282] failed call to cuInit: CUDA_ERROR_NO_DEVICE: no CUDA-capable device is detected
Volatile Uncorrectable ECC errors: 0
a:1:1 [0] NCCL INFO Call to ibv_modify_qp failed with 110 Connection timed out, on dev mlx5_0:1, retrying 1/34 after 100 msec of sleep
a:1:1 [0] NCCL INFO NVLS multicast support is not available on dev 0
UserWarning: Failed to load image Python extension: 'image.so: undefined symbol: _ZN3c104warnE'
WARNING 01-01 00:00:00 [_custom_ops.py:20] Failed to import from vllm._C with ImportError('_C.abi3.so: undefined symbol: _ZN5torch')
Installed CUDA version 12.6 does not match the version torch was compiled with 12.4 but since the APIs are compatible, accepting this combination
Ignore import error when loading a.b: Detected that PyTorch and TorchAudio were compiled with different CUDA versions.
UserWarning: Not enough free disk space to download the file.
[W101 reducer.cpp:1] Warning: find_unused_parameters=True was specified in DDP constructor, but did not find any unused parameters
E0101 rendezvous.cc:9] This thread has been waiting for all reduce for 10 seconds and may be stuck.
INFO 01-01 00:00:00 [gpu_worker.py:9] Available KV cache memory: 61.2 GiB
[INFO] [launch.py:351:main] Process 7311 exits successfully.
sample 12: the dragon was killed
Exit code: 0
Error: 0.25
# Out of bounds values : 0 OK
`

func TestEveryCauseThatALogCanShowIsFound(t *testing.T) {
	before := strings.Count(healthyLog, "\n")
	for code, lines := range allFailingLines() {
		for _, text := range lines {
			for _, prefix := range []string{"", " 6: ", "[1,6]<stderr>:", "\x1b[31m[rank6]: "} {
				failure := logCause([]byte(healthyLog + prefix + strings.ReplaceAll(text, "\n", "\r\n"+prefix)))
				telling := text[strings.LastIndex(text, "\n")+1:]
				switch {
				case failure == nil || failure.Code != code:
					t.Errorf("%q gives %v, want %s", prefix+text, failure, code)
				case failure.Evidence != telling || failure.Line != before+1+strings.Count(text, "\n") || failure.Advice == "":
					t.Errorf("%q gives %q at line %d", prefix+text, failure.Evidence, failure.Line)
				case prefix != "" && (failure.Rank == nil || *failure.Rank != 6):
					t.Errorf("%q names the wrong rank", prefix+text)
				}
			}
		}
	}
}

func TestBuiltInRanksKnowEverySignatureOfNCCLThatLogsDo(t *testing.T) {
	checked := 0
	for want, lines := range allFailingLines() {
		for _, line := range lines {
			if !strings.Contains(line, "NCCL WARN") {
				continue
			}
			checked++
			if got, _ := MatchError(line); got.Code != want || got.Advice == "" {
				t.Errorf("%q gives %q, want %s", line, got.Code, want)
			}
		}
	}
	if checked < 10 {
		t.Errorf("only %d lines are NCCL's", checked)
	}
}

func scanFailures(t *testing.T, log io.Reader) *Failures {
	t.Helper()
	failures := &Failures{}
	if err := textfile.Scan(log, failures.Line); err != nil {
		t.Fatal(err)
	}
	return failures
}

func TestHealthyLogShowsNothing(t *testing.T) {
	if failures := scanFailures(t, strings.NewReader(healthyLog)); failures.Cause() != nil || failures.Warnings() != nil {
		t.Errorf("got %v and %v", failures.Cause(), failures.Warnings())
	}
}

func TestRealHealthyLogsShowNothing(t *testing.T) {
	for _, folder := range []string{"train-logs", "nccl-tests"} {
		paths, _ := filepath.Glob(testenv.NeedData(t, "corpus", folder, "*.log"))
		if len(paths) == 0 {
			t.Fatalf("%s has no logs", folder)
		}
		for _, path := range paths {
			log, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			crashed := strings.HasPrefix(filepath.Base(path), "crash")
			if failure := logCause(log); (failure != nil) != crashed {
				t.Errorf("%s: got %v, want a failure only if it crashed", path, failure)
			}
		}
	}
}

func TestCauseIsTheFirstFailureNotTheLoudest(t *testing.T) {
	on := func(rank int, text string) string {
		label := fmt.Sprintf("[rank%d]: ", rank)
		return label + strings.ReplaceAll(text, "\n", "\n"+label) + "\n"
	}
	const (
		reset = traceback + "RuntimeError: [gloo/pair.cc:534] Connection closed by peer"
		oom   = traceback + "RuntimeError: CUDA out of memory."
		own   = traceback + "KeyError: 'label'"
		child = traceback + "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n"
	)
	for log, want := range map[string]string{
		on(0, reset) + on(2, reset) + on(1, oom) + child:                                  "cuda-oom 1",
		on(1, own) + on(0, reset) + child:                                                 "exit 1",
		on(0, reset) + on(1, own):                                                         "exit 1",
		on(1, own) + on(0, oom):                                                           "exit 1",
		on(3, oom) + on(1, "invalid device ordinal"):                                      "cuda-oom 3",
		on(1, own) + on(1, oom):                                                           "cuda-oom 1",
		on(0, reset) + on(0, own):                                                         "peer-unreachable 0",
		on(0, "[W socket.cpp:1] Address already in use") + on(0, own):                     "exit 0",
		"run.sh: line 2: module: command not found\n" + on(4, reset):                      "peer-unreachable 4",
		child + "[PG ID 0 PG GUID 0 Rank 5] Watchdog caught collective operation timeout": "collective-timeout 5",
	} {
		if failure := logCause([]byte(log)); failure == nil || failure.Rank == nil || fmt.Sprint(failure.Code, " ", *failure.Rank) != want {
			t.Errorf("got %+v, want %s from\n%s", failure, want, log)
		}
	}
}

func TestALineThatManyFaultsGiveDoesNotHideTheFault(t *testing.T) {
	const launch = "RuntimeError: CUDA error: unspecified launch failure\n"
	for log, want := range map[string]string{
		launch: spec.CauseCUDAIllegalAccess,
		launch + "Unable to determine the device handle for GPU0000:1B:00.0: GPU is lost.":                                                        spec.CauseGPUFellOffBus,
		launch + "NVRM: Xid (PCI:0000:1b:00): 48, pid=7":                                                                                          spec.CauseGPUECC,
		"RuntimeError: operation cuInit(0) failed: CUDA_ERROR_NO_DEVICE\nRuntimeError: CUDA out of memory.":                                       spec.CauseCUDAOOM,
		"E cuda_driver.cc:282] failed call to cuInit: CUDA_ERROR_STUB_LIBRARY: CUDA driver is a stub library\n" + traceback + "KeyError: 'label'": spec.CauseExit,
	} {
		if failure := logCause([]byte(log)); failure == nil || failure.Code != want {
			t.Errorf("got %+v, want %s from\n%s", failure, want, log)
		}
	}
}

func TestSocketFallbackIsAWarningAndNoCause(t *testing.T) {
	const failed = "n7:1:1 [0] NCCL WARN NET/OFI aws-ofi-nccl initialization failed\n"
	failures := scanFailures(t, strings.NewReader(failed+"n7:1:1 [0] NCCL INFO Using network Socket\n"))
	if w := failures.Warnings(); failures.Cause() != nil || len(w) != 1 || w[0].Code != spec.CauseSocketFallback || w[0].Node != "n7" || w[0].Line != 1 {
		t.Errorf("got %v and %+v", failures.Cause(), w)
	}
	if w := scanFailures(t, strings.NewReader(failed+"n7:1:1 [0] NCCL INFO Using network IB\n")).Warnings(); w != nil {
		t.Errorf("InfiniBand took over, yet got %+v", w)
	}
}

func FuzzFailuresSurviveJSONAfterEveryLine(f *testing.F) {
	f.Add([]byte(healthyLog + traceback + "ValueError: \xff\x1b\n"))
	f.Add([]byte("3: RuntimeError: Connection reset by peer\nCUDA out of memory\n"))
	f.Add([]byte(raises("ERROR [a.py:1] ", "Bad: 1 x") + "Killed\nSending process 7 closing signal\n" + torchrunReport(3, -9, 2, 1) + "Process name: 3\nExit code: 137\n"))
	f.Add([]byte("(PID:7, Device:0, RankID:3)\nEI0006: [PID: 7] times out\n[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=SEND)\n"))
	f.Fuzz(func(t *testing.T, log []byte) {
		var failures Failures
		var lines textfile.Splitter
		each := func(line textfile.Line) {
			failures.Line(line)
			failures = *throughJSON(t, &failures)
		}
		lines.Write(log, each)
		lines.Flush(each)
		got, want := failures.Cause(), logCause(log)
		if (got == nil) != (want == nil) || got != nil && (got.Line != want.Line || got.Evidence != want.Evidence || !utf8.ValidString(want.Evidence)) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func logCause(log []byte) *Failure {
	var r Reading
	r.Write(log, &Watch{}, nil)
	r.Flush(&Watch{}, nil)
	return r.Failures.Cause()
}
