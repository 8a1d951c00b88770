package runlog

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"ringside/spec"
)

const ncclWarning = "a:1:1 [0] misc/file.cc:9 NCCL WARN "

// otherSpellings has the ways in which different libraries, and their versions, word each failure.
var otherSpellings = map[string][]string{
	spec.CauseKilled: {
		"RuntimeError: DataLoader worker (pid 5) is killed by signal: Killed.",
		"W0101 api.py:719] Received Signals.SIGTERM death signal, shutting down workers",
		"WARNING:torch.distributed.elastic.agent.server.api:Received 1 death signal, shutting down workers",
		traceback + "torch.distributed.elastic.multiprocessing.api.SignalException: Process 7 got signal: 15",
		"[INFO] [launch.py:328:sigkill_handler] Main process received SIGTERM, exiting",
		"slurmstepd: error: *** JOB 1 ON a CANCELLED AT 2025-01-01T00:00:00 DUE TO PREEMPTION ***",
		"slurmstepd-a: error: *** STEP 1.0 ON a CANCELLED AT 2025-01-01T00:00:00 ***",
		"ERROR:torch.distributed.elastic.multiprocessing.api:failed (exitcode: -9) local_rank: 0 (pid: 7) of binary: python",
		traceback + "KeyboardInterrupt",
	},
	spec.CauseShmTooSmall: {
		"[a:7 :0:9] Caught signal 7 (Bus error: nonexistent physical address)", "[a:7] Signal: Bus error (7)", "Fatal Python error: Bus error", "Bus error (core dumped)",
		traceback + "RuntimeError: unable to write to file </torch_7_1_0>: No space left on device (28)",
		"OSError: [Errno 28] No space left on device: '/dev/shm/cache/1'",
	},
	spec.CauseDeviceAssert: {
		"torch.AcceleratorError: CUDA error: device-side assert triggered", "RuntimeError: Triton Error [CUDA]: device-side assert triggered",
		"Loss.cu:250: nll_loss_forward_reduce_cuda_kernel_2d: block: [0,0,0], thread: [3,0,0] Assertion `t >= 0 && t < n_classes` failed.",
		ncclWarning + "Cuda failure 710 'device-side assert triggered'",
	},
	spec.CauseUnusedParameters: {"RuntimeError: Expected to have finished reduction in the prior iteration before starting a new one."},
	spec.CauseDiskFull: {
		"OSError: [Errno 28] No space left on device", "OSError: [Errno 122] Disk quota exceeded: '/ckpt/1'",
		"RuntimeError: [enforce fail at inline_container.cc:424] . unexpected pos 704 vs 598",
		"RuntimeError: [enforce fail at inline_container.cc:588] . PytorchStreamWriter failed writing file data/3: file write failed",
		`safetensors_rust.SafetensorError: Error while serializing: IoError(Os { code: 28, kind: StorageFull, message: "No space left on device" })`,
		"OSError: Not enough disk space. Needed: 90 GiB", "tee: /logs/train.log: Disk quota exceeded", "cp: error writing 'a.pt': No space left on device",
		"tensorflow.python.framework.errors_impl.ResourceExhaustedError: /ckpt/part-0.tempstate1; No space left on device",
	},
	spec.CauseBadInput: {
		"RuntimeError: PytorchStreamReader failed reading file data/7: invalid header or archive is corrupted",
		"RuntimeError: PytorchStreamReader failed locating file data.pkl: file not found",
		"safetensors_rust.SafetensorError: Error while deserializing header: MetadataIncompleteBuffer",
		"_pickle.UnpicklingError: pickle data was truncated", "_pickle.UnpicklingError: invalid load key, 'v'.",
		"RuntimeError: unexpected EOF, expected 9 more bytes. The file might be corrupted.", "zipfile.BadZipFile: File is not a zip file",
	},
	spec.CauseCUDAOOM: {
		"ValueError: No available memory for the cache blocks. Try increasing `gpu_memory_utilization` when initializing the engine.",
		"ValueError: The model's max seq len (32768) is larger than the maximum number of tokens that can be stored in KV cache (9000).",
		"ValueError: To serve at least one request with the models's max seq len (9), (9 GiB KV cache is needed, which is larger than the available KV cache memory (2 GiB).",
		"ValueError: Free memory on device cuda:0 (2.6/79.1 GiB) on startup is less than desired GPU memory utilization (0.9, 71.2 GiB).",
		"RuntimeError: Not enough memory. Please try to increase --mem-fraction-static.",
		"Resource_Error_Insufficient_Device_Memory(EI0011): Failed to allocate 4096 bytes of NPU memory.",
	},
	spec.CauseHostOOM: {"ValueError: No available memory for the cache blocks. Try increasing `VLLM_CPU_KVCACHE_SPACE` when initializing the engine."},
	spec.CauseLibraryMismatch: {
		"OSError: /env/libtorchaudio.so: undefined symbol: _ZN2at4_ops", "python: symbol lookup error: /env/libcudnn_cnn.so.9: undefined symbol: _ZN5cudnn",
		"ImportError: /lib/libstdc++.so.6: version `GLIBCXX_3.4.32' not found (required by /env/ops.so)",
		"ImportError: libcublas.so.11: symbol cublasLtGetStatusString version libcublasLt.so.11 not defined in file libcublasLt.so.11 with link time reference",
		"RuntimeError: Detected that PyTorch and torchvision were compiled with different CUDA major versions.",
		"RuntimeError: cuDNN version incompatibility: PyTorch was compiled against (9, 1, 0) but found runtime version (8, 9, 2).",
		"ValueError: numpy.dtype size changed, may indicate binary incompatibility.", "RuntimeError: operator torchvision::nms does not exist",
		"The detected CUDA version (11.8) mismatches the version that was used to compile",
		"RuntimeError: Cuda extensions are being compiled with a version of Cuda that does not match the version used to compile Pytorch binaries.",
		"deepspeed.ops.op_builder.builder.CUDAMismatchException: >- DeepSpeed Op Builder: Installed CUDA version 11.8 does not match the version torch was compiled with 12.1",
		"E0101 00:00:00.1 7 cuda_dnn.cc:454] Loaded runtime CuDNN library: 9.1.0 but source was compiled with: 9.8.0.",
	},
	spec.CauseRDMAUnreachable: {
		ncclWarning + "Call to ibv_modify_qp failed with error Network is unreachable", ncclWarning + "Call to ibv_modify_qp failed with error No such device errno 19",
		ncclWarning + "Call to ibv_modify_qp failed with 101 Network is unreachable, on dev mlx5_1:1, curr state INIT, next state RTR",
		ncclWarning + "NET/OFI Request 0x1 completed with error. RC: 113. Flags: 2. Error: 15 (Unreachable remote). Completed length: 0",
		ncclWarning + "NET/OFI Operation with NULL context completed with error", ncclWarning + "NET/OFI Unable to insert remote address into address vector for device 1",
		"Communication_Error_Initialize_Transport(EI0009): Device 3 transport init error. Reason: The network port is down.",
	},
	spec.CauseGPUDirectBlocked: {
		ncclWarning + "NET/IB : Got completion with error 4, opcode 0, len 0, vendor err 81",
		ncclWarning + "NET/IB: Got completion from peer 10.0.0.2<1> with status=4 opcode=0 len=0 vendor err 81 (Send) hca mlx5_0",
		ncclWarning + "NET/IB: Got completion from peer 10.0.0.2<1> with status=IBV_WC_LOC_PROT_ERR(4) opcode=IBV_WC_SEND(0) vendor_err=81 hca mlx5_0",
	},
	spec.CauseFabricManagerDown: {
		ncclWarning + "Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2097152 : CUDA error 2 'out of memory'.",
		"a:1:1 [0] transport/nvls.cc:158 NCCL WARN Cuda failure 1 'invalid argument'",
	},
	spec.CauseInvalidDevice: {
		"EJ0001: Failed to initialize the HCCP process. Reason: Maybe the last training process is running.",
		"RuntimeError: Ascend error occurred, error message: EJ0001: Failed to initialize the HCCP process. Reason: The last training process is running.",
	},
	spec.CausePortInUse: {"Communication_Error_Bind_IP_Port(EI0020): Failed to enable listening for the NPU network adapter socket. Reason: bound"},
	spec.CauseCollectiveTimeout: {
		"EI0002: The wait execution of the Notify register times out.", "Get_Socket_Timeout(EI0006): Getting socket times out.",
		"Communication_Error_Timeout(EI0002): Communication operator execution waiting times out. Waiting peer end: 3",
		"Communication_Error_Timeout(EI0002): A timeout occurs when the Notify register waits for execution.",
		traceback + "jaxlib.xla_extension.XlaRuntimeError: DEADLINE_EXCEEDED: Barrier timed out. Barrier_id: sync0. Timed out task names:",
		traceback + "jax.errors.JaxRuntimeError: DEADLINE_EXCEEDED: GetKeyValue() timed out with key: cuda:local_topology/cuda/1 and duration: 2m",
		"F0101 rendezvous.cc:9] [id=1] Termination timeout for `all gather` of 40 seconds exceeded. Exiting to ensure a consistent program state.",
		traceback + "RuntimeError: [Rank 0]: Ranks 1, 2 failed to pass monitoredBarrier in 2000 ms",
	},
	spec.CauseCollectiveMismatch: {
		"RuntimeError: Detected mismatch between collectives on ranks. Rank 0 is running collective: CollectiveFingerPrint(OpType=BROADCAST)",
		"RuntimeError: DDP expects same model across all ranks, but Rank 1 has 4 params, while rank 0 has inconsistent 2 params.",
		"Invalid_Argument(EI0005): The parameters of operator AllReduce are inconsistent between ranks, parameter count is 8 on the local rank and 4 on the remote rank.",
	},
	spec.CauseGPUNVLink: {
		"torch.AcceleratorError: CUDA error: uncorrectable NVLink error detected during the execution", "NVRM: Xid (PCI:0000:1b:00): 74, pid=7, NVLink: fatal error detected on link 3",
		ncclWarning + "Cuda failure 'Invalid access of peer GPU memory over nvlink or a hardware error'",
	},
	spec.CausePeerUnreachable: {
		traceback + "torch.distributed.DistNetworkError: failed to recv, got 0 bytes",
		"[W101 TCPStore.cpp:106] [c10d] sendBytes failed on SocketImpl(fd=3, addr=[a]:1, remote=[b]:29500): Broken pipe",
		`[W101 ProcessGroupNCCL.cpp:1] Failed to check the "should dump" flag on TCPStore, (maybe TCPStore server has shut down too early), with error: Broken pipe`,
		traceback + "horovod.common.exceptions.HorovodInternalError: Horovod has been shut down. This was caused by an exception on one of the ranks",
		"F0101 client.h:77] Terminating process because the JAX distributed service detected fatal errors.",
		ncclWarning + "NET/OFI Request 0x1 completed with error. RC: 103. Error: 4126 (Unresponsive receiver (reachable by EFA device but handshake failed)",
		"Execution_Error_ROCE_CQE(EI0013): An error CQE occurred during operator execution.",
	},
}

func allFailingLines() map[string][]string {
	all := maps.Clone(failingLines)
	for code, lines := range otherSpellings {
		all[code] = slices.Concat(all[code], lines)
	}
	return all
}

func TestAnExceptionIsKnownByItsTraceback(t *testing.T) {
	const frames = "Traceback (most recent call last):\n  File \"a.py\", line 3, in run\n    raise Diverged(\"CUDA out of memory\")\n    ^^^^^^^^\n"
	exceptions := []string{
		"Diverged: the loss grew", "StopIteration", "_queue.Empty", "socket.gaierror: [Errno -2] unknown", "triton.runtime.errors.OutOfResources: out of resource",
		"urllib3.exceptions.MaxRetryError: gave up", "main.<locals>.Bad: 3", "subprocess.TimeoutExpired: Command 'ls' timed out",
	}
	margins := []string{
		"", "[rank1]: ", "ERROR 01-01 00:00:00 [core.py:9] ", "(EngineCore_0 pid=7) ERROR 01-01 00:00:00 [core.py:9] ",
		"[rank1]:E0101 00:00:00.1 7 torch/handler.py:9] [0/0] ", "2025-01-01 00:00:00,1 | ERROR | stderr | ", "    | ",
	}
	for _, exception := range exceptions {
		for _, margin := range margins {
			log := margin + strings.ReplaceAll(frames+exception, "\n", "\n"+margin)
			failure := logCause([]byte(log))
			if failure == nil || failure.Code != spec.CauseExit || failure.Evidence != exception {
				t.Errorf("got %+v, want the exception of\n%s", failure, log)
			}
		}
	}
}

func TestAnotherRanksLineInATracebackIsNotItsException(t *testing.T) {
	for _, between := range []string{"Loss: 2.1", "INFO: saved", "step 3 took 2 s\nTraining: on", "[rank2]: Validation: done"} {
		failure := logCause([]byte(traceback + between + "\n  File \"b.py\", line 1, in f\nDiverged: the loss grew"))
		if failure == nil || failure.Evidence != "Diverged: the loss grew" {
			t.Errorf("with %q between the frames: got %+v", between, failure)
		}
	}
}

func TestATracebackThatTheProgramOutlivesIsNoFailure(t *testing.T) {
	for _, log := range []string{
		raises("[rank0]:W0101 00:00:00.1 7 torch/_dynamo/convert_frame.py:9] ", "torch._dynamo.exc.Unsupported: a generator"),
		raises("WARNING 01-01 00:00:00 [ops.py:9] ", "ModuleNotFoundError: No module named 'triton'"),
		"Exception ignored in: <function Pool.__del__ at 0x7f>\n" + raises("", "AttributeError: 'NoneType' object has no attribute 'dumps'"),
		"--- Logging error ---\n" + raises("", "TypeError: not all arguments converted"),
	} {
		if failure := logCause([]byte(log)); failure != nil {
			t.Errorf("got %v from\n%s", failure, log)
		}
		if failure := logCause([]byte(log + raises("", "KeyError: 'label'"))); failure == nil || failure.Evidence != "KeyError: 'label'" {
			t.Errorf("got %v, want the exception that follows\n%s", failure, log)
		}
	}
}

func TestTheStateOfALoudFailureStaysSmall(t *testing.T) {
	var log strings.Builder
	for rank := range 2000 {
		fmt.Fprintf(&log, "[Rank %d] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=%[1]d, OpType=ALLREDUCE)\n", rank)
		log.WriteString(raises("[rank"+strconv.Itoa(rank)+"]: ", "RuntimeError: Connection reset by peer"))
		log.WriteString(strconv.Itoa(rank) + ": Traceback (most recent call last):\nSending process " + strconv.Itoa(rank) + " closing signal SIGTERM\n")
	}
	for rank := range 400 {
		fmt.Fprintf(&log, "[rank%d]: Traceback (most recent call last):\n", rank)
	}
	state, err := json.Marshal(scanFailures(t, strings.NewReader(log.String())))
	if err != nil {
		t.Fatal(err)
	}
	if len(state) > 8<<10 {
		t.Errorf("the state has %d bytes", len(state))
	}
}
