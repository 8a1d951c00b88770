package verdict

import (
	"cmp"
	"regexp"
	"strings"

	"ringside/spec"
)

// exitNotFound is the code with which the loader gives up.
const exitNotFound = 127

// These match the last lines of a ringside-cuda that ended before its own code could report why.
var (
	loaderFailure = regexp.MustCompile(`error while loading shared libraries: (\S+): .*`)
	symbolFailure = regexp.MustCompile(`symbol lookup error: .*undefined symbol: cu\w+`)
	// gorgonia.org/cu calls cuInit from its init, and ends the line with its name for the result.
	initFailure = regexp.MustCompile(`Error in initialization, please refer to "[^"]*" for details on: (\S+)`)
)

// ExplainCUDAExit gives the cause of such an exit, and nil for any other.
func ExplainCUDAExit(code int, lastLines string) *spec.Cause {
	if m := loaderFailure.FindStringSubmatch(lastLines); m != nil && code == exitNotFound {
		advice := "Install " + m[1] + " on the node, or add its folder to LD_LIBRARY_PATH."
		if strings.HasPrefix(m[1], "libcuda.") {
			advice = "Install the NVIDIA driver, which holds " + m[1] + ". In a container, pass the GPUs in with the compute capability."
		}
		return &spec.Cause{Code: spec.CauseMissingLibrary, Evidence: "ringside-cuda cannot start: " + m[0], Advice: advice}
	}
	if line := symbolFailure.FindString(lastLines); line != "" && code == exitNotFound {
		return &spec.Cause{
			Code: spec.CauseDriverMismatch, Evidence: "ringside-cuda cannot start: " + line,
			Advice: "Upgrade the NVIDIA driver to one for CUDA 12 or later.",
		}
	}
	if m := initFailure.FindStringSubmatch(lastLines); m != nil && code == 1 {
		return explainInit(m[1])
	}
	return nil
}

// initErrors maps gorgonia.org/cu's names for the results of cuInit to the driver's. That library only numbers the newer ones.
var initErrors = map[string]string{
	"NoDevice":                   "CUDA_ERROR_NO_DEVICE",
	"InvalidDevice":              "CUDA_ERROR_INVALID_DEVICE",
	"SystemDriverMismatch":       "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
	"CompatNotSupportedOnDevice": "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE",
	"UnknownErrorCode:36":        "CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER",
	"UnknownErrorCode:34":        "CUDA_ERROR_STUB_LIBRARY",
	"SystemNotReady":             "CUDA_ERROR_SYSTEM_NOT_READY",
	"EccUncorrectable":           "CUDA_ERROR_ECC_UNCORRECTABLE",
}

func explainInit(result string) *spec.Cause {
	name := cmp.Or(initErrors[result], result)
	code, advice, _ := ExplainBuiltIn(name)
	return &spec.Cause{Code: cmp.Or(code, spec.CauseInvalidDevice), Evidence: "cuInit failed with " + name,
		Advice: cmp.Or(advice, "Run nvidia-smi on the node, check that the nvidia_uvm module is loaded, and look for NVRM lines in its kernel log.")}
}
