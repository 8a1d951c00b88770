package supervisor

import (
	"regexp"
	"strings"

	"ringside/spec"
)

// The last words of a ringside-cuda that ended before its own code could say why.
var (
	loaderFailure = regexp.MustCompile(`error while loading shared libraries: (\S+): .*`)
	symbolFailure = regexp.MustCompile(`symbol lookup error: .*undefined symbol: cu\w+`)
	// gorgonia.org/cu calls cuInit from its init, and ends the line with its name for the result.
	initFailure = regexp.MustCompile(`Error in initialization, please refer to "[^"]*" for details on: (\S+)`)
)

// explainCUDA gives the cause of such an exit, and nil for any other.
func explainCUDA(code int, lastLines string) *spec.Cause {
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

// explainInit takes cu's name for a result. It has only numbers for the newer ones.
func explainInit(result string) *spec.Cause {
	code, meaning, advice := spec.CauseInvalidDevice, "the driver did not start",
		"Run nvidia-smi on the node, check that the nvidia_uvm module is loaded, and look for NVRM lines in its kernel log."
	switch result {
	case "NoDevice", "InvalidDevice":
		meaning = "the driver sees no usable GPU"
		advice = "Run nvidia-smi as the worker's user. If the node's GPUs have changed, restart the worker."
	case "SystemDriverMismatch", "CompatNotSupportedOnDevice", "UnknownErrorCode:36":
		code, meaning = spec.CauseDriverMismatch, "libcuda and the kernel's driver are of different versions"
		advice = "Reboot the node if its driver was upgraded, and keep other copies of libcuda off LD_LIBRARY_PATH."
	case "UnknownErrorCode:34":
		code, meaning = spec.CauseMissingLibrary, "the libcuda that was loaded is the toolkit's stub"
		advice = "Take the toolkit's stubs folder off LD_LIBRARY_PATH, and install the NVIDIA driver."
	case "SystemNotReady":
		code, meaning = spec.CauseFabricManagerDown, "the system is not yet initialized"
		advice = "Start nvidia-fabricmanager on the node, in the same version as the driver."
	case "EccUncorrectable":
		code, meaning = spec.CauseGPUECC, "a GPU has an uncorrectable ECC error"
		advice = "Drain the node and reset the GPU; replace it if the error returns."
	}
	return &spec.Cause{Code: code, Evidence: "cuInit failed with " + result + ": " + meaning, Advice: advice}
}
