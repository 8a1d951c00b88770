package e2e

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"ringside/client"
	"ringside/internal/standin"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

const smallBench = "kind: bench\nbench: {min_bytes: 1K, max_bytes: 1K}\n"

func wantFailure(t *testing.T, c *testcluster.Cluster, text, code string, evidence ...string) spec.Run {
	t.Helper()
	run := c.Finish(c.Submit(text), spec.Failed)
	log := c.Log(run, client.LogQuery{})
	if run.Cause.Code != code || run.Cause.Advice == "" || run.Device != spec.DeviceCUDA || strings.Contains(log, "stand-in: misuse") {
		t.Fatalf("on %s the cause is %+v, want %s, for:\n%s\n%s", run.Device, run.Cause, code, text, log)
	}
	wantText(t, run.Cause.Evidence, evidence...)
	return run
}

func TestRealNCCLMakesAnIDAndSaysWhyItCannotRun(t *testing.T) {
	t.Parallel()
	// The real NCCL's folder also has the C++ runtime that it needs, which the stand-in driver would otherwise preempt.
	libs := standin.Build(t)
	folder := filepath.Join(testenv.NeedDir(t, "RINGSIDE_TEST_NCCL", "NCCL"), "lib")
	env := append(standin.Host(t, 2), "LD_LIBRARY_PATH="+libs.Driver+":"+libs.NVML+":"+folder, "RINGSIDE_NCCL_LIBRARY=",
		"NCCL_SOCKET_IFNAME=lo", "NCCL_RAS_ENABLE=0", "NCCL_IB_DISABLE=1")
	c := testcluster.Start(t, testcluster.Options{Workers: 1, WorkerEnv: env})

	show := exec.Command(standin.Program(t), "version")
	show.Env = env
	version := regexp.MustCompile(`(?m)^nccl (2\.\d+\.\d+)$`).FindStringSubmatch(string(testcluster.Must(show.Output())(t)))
	if labels := testcluster.Must(c.Client.Nodes(c.Context()))(t).Nodes[0].Labels; version == nil || labels["nccl_version"] != version[1] {
		t.Fatalf("ringside-cuda says %q, and the node's labels are %v", version, labels)
	}
	// To get as far as joining, rank 0 has made an id and passed it on. NCCL's own CUDA runtime then finds no real driver.
	wantFailure(t, c, smallBench+"ranks_per_node: 2", spec.CauseDriverMismatch, "NCCL "+version[1]+" could not join", "driver")
}

func TestAutoOnAGPUNodeNeverFallsToTheCPU(t *testing.T) {
	t.Parallel()
	libs := standin.Build(t)
	c := testcluster.Start(t, testcluster.Options{Workers: 1}) // node-1 has idle CPU slots throughout
	c.StartWorkerWith("gpu", standin.Host(t, 1))
	if run, _ := gpuSweep(t, c, "all_reduce -b 8 -e 8", 1); run.Ranks[0].Node != "gpu" {
		t.Errorf("it ran on %s", run.Ranks[0].Node)
	}
	wantFailure(t, c, smallBench+"env: {RINGSIDE_STANDIN_FAIL: cuInit=100}", spec.CauseInvalidDevice, "cuInit")
	wantFailure(t, c, smallBench+"env: {RINGSIDE_NCCL_LIBRARY: "+libs.NVML+"}", spec.CauseMissingLibrary, "libnccl.so.2")
	wantFailure(t, c, smallBench+"env: {RINGSIDE_STANDIN_NCCL_VERSION: '21205'}", spec.CauseMissingLibrary, "2.12.5", "too old")

	waiting := c.AwaitRun(c.Submit(smallBench+"nodes: 2"), "says why it waits", func(run spec.Run) bool { return strings.Contains(run.Reason, "GPU") })
	wantText(t, waiting.Reason, "set device: cpu")
	if run := c.Finish(c.Submit(smallBench+"device: cpu\nhosts: [gpu]"), spec.Succeeded); run.Device != spec.DeviceCPU {
		t.Errorf("device: cpu ran on %s", run.Device)
	}

	c.StartWorkerWith("bare", libs.Env(1))
	wantFailure(t, c, smallBench+"hosts: [bare]", spec.CauseMissingLibrary, "ringside-cuda")
}

func TestFaultsOfTheGPUAndOfNCCLBecomeCauses(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t)
	const (
		two   = smallBench + "nodes: 2\n"
		quick = smallBench + "comm: {timeout: 500ms}\n"
		train = "kind: train\nranks_per_node: 2\ntrain: {model: repeated_mlp}\n"
	)
	failsWith := func(warning string) string {
		return smallBench + "env: {RINGSIDE_STANDIN_FAIL: ncclCommInitRank=2, RINGSIDE_STANDIN_WARNING: '" + warning + "'}"
	}
	for _, fault := range []struct{ spec, code, evidence string }{
		{"kind: bench\nbench: {min_bytes: 3G}", spec.CauseCUDAOOM, "MiB free of 2048"},
		{two + "env: {NCCL_HOSTID: same}", spec.CauseDuplicateGPU, "Duplicate GPU"},
		{smallBench + "env: {RINGSIDE_STANDIN_FAIL: cuStreamQuery=214@9}", spec.CauseGPUECC, "could not run queued work"},
		{smallBench + "env: {RINGSIDE_STANDIN_FAIL: cuModuleLoadData=222}", spec.CauseDriverMismatch, "load the kernels"},
		{train + "env: {RINGSIDE_CUBLAS_LIBRARY: /nowhere}", spec.CauseMissingLibrary, "libcublas.so.12"},
		{train + "env: {RINGSIDE_STANDIN_FAIL: cublasCreate=3}", spec.CauseCUDAOOM, "cuBLAS 12.0.0 could not start"},
		{train + "env: {RINGSIDE_STANDIN_FAIL: cublasGemmEx=3@20}", spec.CauseCUDAOOM, "could not multiply float matrices"},
		{two + "env: {RINGSIDE_STANDIN_FAIL: ncclAllReduce=6@9}", spec.CausePeerUnreachable, "all_reduce"},
		{two + "env: {RINGSIDE_STANDIN_FAIL: ncclCommInitRank=2, RINGSIDE_STANDIN_WARNING: no socket interface found}", spec.CauseBadSocketIfname, "could not join"},
		{failsWith("NCCL version mismatch with remote peer 10.0.0.2<4711> (local: 2.30.7, remote 2.27.3)"), spec.CauseNCCLMismatch, "remote 2.27.3"},
		{failsWith("Call to ibv_reg_mr failed with error Cannot allocate memory"), spec.CauseRDMAMemlock, "ibv_reg_mr"},
		{failsWith("MNNVL (cliqueSize 8) is available but not working on this system. Check the IMEX configuration"), spec.CauseIMEXDown, "IMEX"},
		{failsWith("NET/IB : Got completion from peer 10.0.0.2<4711> with error 12, opcode 0, len 0, vendor err 129"), spec.CauseIBRetryExceeded, "error 12"},
		{quick + "env: {RINGSIDE_STANDIN_FAIL: ncclCommInitRank=" + standin.Hang + "}", spec.CauseCollectiveTimeout, "did not join"},
		{quick + "env: {RINGSIDE_STANDIN_FAIL: ncclGroupEnd=" + standin.Hang + "@9}", spec.CauseCollectiveTimeout, "did not finish all_reduce"},
		{
			"kind: train\nnodes: 2\ncomm: {timeout: 3s}\ntrain: {model: repeated_mlp, inject: {step: 2, rank: 1, fault: hang}}",
			spec.CauseCollectiveTimeout, "rank 1",
		},
	} {
		wantFailure(t, c, fault.spec, fault.code, fault.evidence)
	}
}

func TestBF16OnAGPUWithoutItSaysWhatToUse(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t)
	run := c.Finish(c.Submit("kind: train\ntrain: {model: repeated_mlp, precision: bf16}\nenv: {RINGSIDE_STANDIN_FAIL: cublasGemmEx=8}"), spec.Failed)
	wantText(t, run.Cause.Evidence, "bfloat16 matrices", "compute capability 8.0", "use fp16")
}
