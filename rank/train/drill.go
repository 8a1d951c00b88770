package train

import (
	"context"
	"fmt"
	"math"
	"os"

	"ringside/rank/device"
	"ringside/spec"
)

// CrashExitCode is the status with which a crash drill's rank exits.
const CrashExitCode = 70

// drill commits the fault that the spec asks for, once the step's gradients are
// queued. It tells nothing else of it: the fault has to be found as a real one would.
func (t *trainer) drill(ctx context.Context, step int) error {
	in := t.spec.Inject
	if in == nil || in.Step != step || in.Rank != t.Job.Rank || t.Job.Attempt != 1 {
		return nil
	}
	fmt.Fprintf(t.Log, "fire drill: injecting %s at step %d\n", in.Fault, step)
	switch in.Fault {
	case spec.FaultNaNGrad:
		grads, size := t.weights.grads, device.Float32.Size()
		t.Device.Upload(grads.Slice(grads.Len()/size/2*size, size), device.BytesOf([]float32{float32(math.NaN())}))
	case spec.FaultHang:
		<-ctx.Done()
		return context.Cause(ctx)
	case spec.FaultCrash:
		_ = t.report.close() // so that the charts end at the step before, however fast the steps are
		os.Exit(CrashExitCode)
	}
	return nil
}
