//go:build linux && cgo

package libnccl

import (
	"bytes"
	"errors"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"ringside/internal/testenv"
	"ringside/spec"
)

func TestRealLibraryMakesIDsAndExplainsThatThereIsNoGPU(t *testing.T) {
	t.Setenv(variable, filepath.Join(testenv.NeedDir(t, "RINGSIDE_TEST_NCCL", "NCCL"), "lib"))
	for name, value := range map[string]string{"NCCL_SOCKET_IFNAME": "lo", "NCCL_RAS_ENABLE": "0", "CUDA_VISIBLE_DEVICES": ""} {
		t.Setenv(name, value)
	}
	runtime.LockOSThread()
	lib, err := Load(t.Output())
	if err != nil {
		t.Fatal(err)
	}
	id, err := lib.UniqueID()
	if other, otherErr := lib.UniqueID(); err != nil || otherErr != nil || bytes.Equal(id, other) {
		t.Fatalf("made the ids %x and %x: %v, %v", id, other, err, otherErr)
	}
	comm := lib.NewComm(0, 1)
	defer comm.Abort()
	err = comm.Init("join", id)
	// Which of the two depends on whether the machine has a driver.
	cause, ok := errors.AsType[*spec.Cause](err)
	if !ok || (cause.Code != spec.CauseDriverMismatch && cause.Code != spec.CauseInvalidDevice) || !strings.Contains(cause.Advice, "nvidia-smi") {
		t.Fatalf("got %v", err)
	}
	t.Log(err)
}

func TestLogPassesOnOnlyWhatWasAskedFor(t *testing.T) {
	const (
		version = "a:1:1 [0] NCCL INFO NCCL version 2.27.3+cuda12.9\n"
		network = "a:1:2 [0] NCCL INFO Using network AWS Libfabric\n"
		direct  = "a:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 8[0] [send] via NET/AWS Libfabric/0/GDRDMA\n"
		plain   = "a:1:2 [0] NCCL INFO Channel 01/0 : 8[0] -> 0[0] [receive] via NET/AWS Libfabric/0\n"
		warning = "a:1:3 [0] misc/socket.cc:50 NCCL WARN socketProgress: Connection closed by remote peer\n"
		all     = version + network + direct + plain + "\n" + warning
		bare    = "NCCL version 2.27.3+cuda12.9\n"
	)
	for asked, want := range map[level]string{levelNone: "", levelVersion: bare, levelWarn: bare + warning, levelInfo: all} {
		var out strings.Builder
		log := &Log{asked: asked, out: &out}
		log.read(strings.NewReader(all))
		if name, gpuDirect := log.Network(); out.String() != want || name != "AWS Libfabric" || !*gpuDirect {
			t.Errorf("at level %d: network %q, GPUDirect %v, and it printed:\n%s", asked, name, *gpuDirect, &out)
		}
		if cause := explain("failed", 2, "system error", log.failed()); cause.Code != spec.CausePeerUnreachable || strings.Count(out.String(), warning) != 1 {
			t.Errorf("at level %d a failure is %v, and the log:\n%s", asked, cause, &out)
		}
	}
}
