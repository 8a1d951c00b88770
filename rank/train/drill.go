package train

import (
	"context"
	"fmt"
	"math"
	"os"
	"time"

	"ringside/rank/device"
	"ringside/spec"
)

// crashExitCode is the status with which a crash drill's rank exits.
const crashExitCode = 70

// A drill injects the fault that the spec asks for, and tells no other code about it:
// the fault has to be detected as a real one would be.

// drills reports whether this rank injects the fault in the current step.
func (e *engine) drills(fault string) bool {
	in := e.spec.Inject
	if in == nil || in.Fault != fault || e.Job.Attempt != 1 || (in.Rank != e.Job.Rank && fault != spec.FaultSkipUpdate) {
		return false
	}
	if e.step == in.Step {
		fmt.Fprintf(e.Log, "fire drill: injecting %s at step %d\n", fault, e.step)
		return true
	}
	return e.step > in.Step && (fault == spec.FaultDropGrad || fault == spec.FaultSkipUpdate || fault == spec.FaultSlow)
}

// drillBefore injects the faults that come before a step's passes.
func (e *engine) drillBefore(ctx context.Context) error {
	switch {
	case e.drills(spec.FaultNaNGrad):
		e.state.Tamper = func(grads device.Tensor) {
			e.Device.Convert(grads.Part(0, 1), grads.Part(0, 1), float32(math.NaN()), false)
			e.state.Tamper = nil
		}
	case e.drills(spec.FaultDropGrad):
		e.state.Tamper = func(grads device.Tensor) { e.Device.Zero(grads.Buffer) }
	case e.drills(spec.FaultSlow):
		time.Sleep(50 * time.Millisecond)
	case e.drills(spec.FaultHang):
		<-ctx.Done()
		return context.Cause(ctx)
	case e.drills(spec.FaultCrash):
		_ = e.leave() // so that the charts end at the step before, however fast the steps are
		os.Exit(crashExitCode)
	}
	return nil
}

// drillAfter runs after a step's passes. It flips the lowest bit of one weight, which the loss would not show.
func (e *engine) drillAfter(ctx context.Context) error {
	if !e.drills(spec.FaultBitFlip) {
		return nil
	}
	param := len(e.model.Params) / 2
	for e.model.Params[param].Split() { // no other rank need hold the same part of a split tensor
		param++
	}
	weights, lowest := e.state.Value(param), []byte{0}
	at := weights.Part(weights.Count()/2, 1).Buffer
	if err := e.Device.Download(ctx, lowest, at); err != nil {
		return err
	}
	lowest[0] ^= 1
	e.Device.Upload(at, lowest)
	return nil
}
