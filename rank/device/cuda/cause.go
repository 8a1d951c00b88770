//go:build cuda

package cuda

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/cu"

	"ringside/spec"
)

const outOfMemoryAdvice = "Lower the message size or the batch size, and look in nvidia-smi for other processes on the GPU."

// causes sorts the driver's errors by what the operator has to do about them.
var causes = []struct {
	errors       []error
	code, advice string
}{
	{[]error{cu.OutOfMemory}, spec.CauseCUDAOOM, outOfMemoryAdvice},
	{
		[]error{cu.IllegalAddress, cu.MisalignedAddress, cu.IllegalInstruction, cu.InvalidAddressSpace, cu.InvalidPc, cu.HardwareStackError, cu.LaunchFailed},
		spec.CauseCUDAIllegalAccess,
		"Look for an Xid in the node's kernel log. If other nodes pass the same run, take this one out of service.",
	},
	{
		[]error{cu.EccUncorrectable, cu.NvlinkUncorrectable}, spec.CauseGPUECC,
		"The hardware reported an error that it could not correct. Take the node out of service, and read nvidia-smi -q.",
	},
	{
		[]error{cu.SystemNotReady}, spec.CauseFabricManagerDown,
		"Start nvidia-fabricmanager on the node, in the same version as the driver.",
	},
	{
		[]error{cu.SystemDriverMismatch, cu.CompatNotSupportedOnDevice}, spec.CauseDriverMismatch,
		"The driver's library and its kernel module differ. Reboot the node, or reinstall the driver.",
	},
	{
		[]error{cu.InvalidPtx, cu.NoBinaryForGpu, cu.JitCompilerNotFound, errUnsupportedPTX}, spec.CauseDriverMismatch,
		"The kernels need compute capability 7.5 or more, and a driver for CUDA 12 or later with its libnvidia-ptxjitcompiler.",
	},
	{
		[]error{cu.NoDevice, cu.InvalidDevice, cu.ContextAlreadyInUse, errDeviceUnavailable}, spec.CauseInvalidDevice,
		"Check that nvidia-smi lists the GPU, and that no other process holds it in exclusive mode.",
	},
}

// Errors of the driver that are newer than gorgonia.org/cu, whose type for them is not exported.
var (
	errDeviceUnavailable error = cu.Success + 46
	errUnsupportedPTX    error = cu.Success + 222
)

// explain says what the driver failed to do, as a cause if its error has a known one. Nil stays nil.
func explain(what string, err error) error {
	if err == nil {
		return nil
	}
	for _, c := range causes {
		if slices.ContainsFunc(c.errors, func(known error) bool { return errors.Is(err, known) }) {
			return &spec.Cause{Code: c.code, Evidence: fmt.Sprintf("CUDA could not %s: %v", what, err), Advice: c.advice}
		}
	}
	return fmt.Errorf("CUDA could not %s: %w", what, err)
}
