package verdict

import (
	"testing"

	"ringside/spec"
)

func TestEarlyExitsOfCUDARanksAreExplained(t *testing.T) {
	const (
		loader = "/bin/ringside-cuda: error while loading shared libraries: libcuda.so.1: cannot open shared object file: No such file or directory\n"
		cuInit = `Error in initialization, please refer to "https://docs.nvidia.com/cuda/x.html" for details on: `
	)
	for _, c := range []struct {
		code      int
		log, want string
	}{
		{127, loader, spec.CauseMissingLibrary},
		{127, "ringside-cuda: symbol lookup error: ringside-cuda: undefined symbol: cuCtxGetId\n", spec.CauseDriverMismatch},
		{1, cuInit + "NoDevice\n", spec.CauseInvalidDevice},
		{1, cuInit + "Unknown\n", spec.CauseInvalidDevice},
		{1, cuInit + "SystemDriverMismatch\n", spec.CauseDriverMismatch},
		{1, cuInit + "SystemNotReady\n", spec.CauseFabricManagerDown},
		{1, cuInit + "EccUncorrectable\n", spec.CauseGPUECC},
		{1, cuInit + "UnknownErrorCode:34\n", spec.CauseMissingLibrary},
		{0, loader + cuInit + "NoDevice\n", ""},
		{1, "rank 0: a gradient is not finite\n", ""},
		{127, "", ""},
	} {
		got := ""
		if cause := ExplainCUDAExit(c.code, c.log); cause != nil {
			got = cause.Code
		}
		if got != c.want {
			t.Errorf("exit %d after %q is %q; want %q", c.code, c.log, got, c.want)
		}
	}
}
