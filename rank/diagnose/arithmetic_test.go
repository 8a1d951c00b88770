package diagnose

import (
	"testing"
	"unsafe"

	"ringside/rank/device"
	"ringside/rank/device/cpu"
	"ringside/rank/session"
	"ringside/spec"
	"ringside/wire"
)

// aligning is a device that, like a GPU and unlike the CPU, needs a checksum's total to be aligned.
type aligning struct {
	device.Device
	t *testing.T
}

func (d aligning) Checksum(total, x device.Buffer) {
	if at := uintptr(unsafe.Pointer(&total.Bytes()[0])); at%8 != 0 {
		d.t.Errorf("a uint64 lies at %#x", at)
	}
	d.Device.Checksum(total, x)
}

func TestMatrixOfOddSideIsNoFault(t *testing.T) {
	d := cpu.New()
	defer d.Close()
	job := &wire.Job{Device: spec.DeviceCPU, Spec: spec.Spec{Diagnose: &spec.Diagnose{Matrix: 33}}}
	a, err := newArithmetic(&session.Session{Job: job, Device: aligning{d, t}})
	if err != nil {
		t.Fatal(err)
	}
	if c, err := a.run(t.Context()); err != nil || c.Fault.Verdict != "" || c.Digest == 0 {
		t.Errorf("got %+v, %v", c, err)
	}
}
