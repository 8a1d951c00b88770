//go:build linux && cgo

package libnccl

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"ringside/spec"
)

const debugAdvice = "Run it again with NCCL_DEBUG=INFO in its env, and read the log from the first NCCL WARN."

// signs are what NCCL's warnings say for each known cause. A rank's own trouble
// comes before a lost peer, which is often only a result of it.
var signs = []struct {
	pattern      *regexp.Regexp
	code, advice string
}{
	{
		regexp.MustCompile(`Duplicate GPU detected|Multiple Ranks are using the same GPU`), spec.CauseDuplicateGPU,
		"Give each worker on a host its own GPUs with CUDA_VISIBLE_DEVICES. To share one for a test, give each its own NCCL_HOSTID.",
	},
	{
		regexp.MustCompile(`(?i)no (socket |usable listening )?interface found`), spec.CauseBadSocketIfname,
		"Set NCCL_SOCKET_IFNAME to an interface that is up on every node, or leave it unset.",
	},
	{
		regexp.MustCompile(`shared memory segment.*No space left|failed to extend /dev/shm`), spec.CauseShmTooSmall,
		"Make /dev/shm larger; for a container, with --shm-size=1g or more.",
	},
	{
		regexp.MustCompile(`Cuda failure.*out of memory|Failed to CUDA [cm]alloc`), spec.CauseCUDAOOM,
		"NCCL needs GPU memory of its own. Lower the message size, the batch size or comm.count, and look in nvidia-smi for other processes.",
	},
	{
		regexp.MustCompile(`driver version is insufficient|not supported in the installed CUDA driver|driver is a stub library|unsupported display driver|forward compatibility was attempted|version mismatch|no kernel image`),
		spec.CauseDriverMismatch,
		"The node has no working NVIDIA driver, or one that this build of NCCL does not support. Check nvidia-smi, then upgrade the driver or set " + variable + " to an NCCL built for its CUDA version.",
	},
	{
		regexp.MustCompile(`no CUDA-capable device|invalid device ordinal|busy or unavailable`), spec.CauseInvalidDevice,
		"Check that nvidia-smi lists the GPU, and that no other process holds it in exclusive mode.",
	},
	{
		regexp.MustCompile(`system not yet initialized`), spec.CauseFabricManagerDown,
		"Start nvidia-fabricmanager on the node, in the same version as the driver.",
	},
	{
		regexp.MustCompile(`uncorrectable (ECC|NVLink) error`), spec.CauseGPUECC,
		"The hardware reported an error that it could not correct. Take the node out of service, and read nvidia-smi -q.",
	},
	{
		regexp.MustCompile(`illegal memory access|unspecified launch failure|misaligned address`), spec.CauseCUDAIllegalAccess,
		"Look for an Xid in the node's kernel log. If other nodes pass the same run, take this one out of service.",
	},
	{
		regexp.MustCompile(`closed by remote peer|Connection (refused|reset|timed out)|No route to host|Network is unreachable|Broken pipe|Got completion`),
		spec.CausePeerUnreachable, peerAdvice,
	},
}

const peerAdvice = "Look for a rank that failed first. If none did, check NCCL_SOCKET_IFNAME, the firewall and the links between the nodes."

// explain words a failed call, from its result, NCCL's name for that, and NCCL's recent warnings, oldest first.
func explain(failure string, result int, name string, warnings []string) *spec.Cause {
	name, _, _ = strings.Cut(name, " (run with") // we have what it would have us run for
	warnings = slices.DeleteFunc(warnings, func(w string) bool { return w == "" })
	cause := &spec.Cause{Code: spec.CauseExit, Evidence: fmt.Sprintf("%s: %s", failure, name), Advice: debugAdvice}
	for _, sign := range signs {
		if i := slices.IndexFunc(warnings, sign.pattern.MatchString); i >= 0 {
			cause.Code, cause.Advice = sign.code, sign.advice
			cause.Evidence += ": " + warnings[i]
			return cause
		}
	}
	if result == remoteError {
		cause.Code, cause.Advice = spec.CausePeerUnreachable, peerAdvice
	}
	if len(warnings) > 0 {
		cause.Evidence += ": " + warnings[len(warnings)-1]
	}
	return cause
}
