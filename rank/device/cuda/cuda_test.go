//go:build cuda

package cuda

import (
	"errors"
	"testing"

	"ringside/rank/device"
	"ringside/rank/device/devicetest"
	"ringside/spec"
)

// These run on whatever driver is loaded: the stand-in, or a real one.

func TestDevice(t *testing.T) {
	devicetest.Run(t, func(t *testing.T) device.Device {
		d, err := Open(0)
		if err != nil {
			t.Fatal(err)
		}
		return d
	})
}

func TestAGPUThatIsNotThereIsACause(t *testing.T) {
	_, err := Open(1000)
	if cause, ok := errors.AsType[*spec.Cause](err); !ok || cause.Code != spec.CauseInvalidDevice {
		t.Fatalf("got %v, want invalid-device", err)
	}
}

func TestAStreamFollowsOnlyWorkThatIsNew(t *testing.T) {
	d, err := Open(0)
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	s, err := NewStream()
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	expectWaits := func(when string, want uint64) {
		t.Helper()
		if err := s.Follow(d.Stream()); err != nil || s.queued != want {
			t.Fatalf("%s the stream has %d waits and error %v, want %d", when, s.queued, err, want)
		}
	}
	buffer, err := d.Alloc(8)
	if err != nil {
		t.Fatal(err)
	}
	expectWaits("after new work", 1)
	expectWaits("after none", 1)
	d.Zero(buffer)
	expectWaits("after more", 2)
	d.Zero(buffer)
	if err := d.Sync(t.Context()); err != nil {
		t.Fatal(err)
	}
	expectWaits("after work that is known to be done", 2)
	for idle := false; !idle; {
		idle, err = s.Idle()
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestQueuingAKernelAllocatesNothing(t *testing.T) {
	d, err := Open(0)
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	buffer, err := d.Alloc(1 << 20)
	if err != nil {
		t.Fatal(err)
	}
	all := device.Floats(buffer)
	x := all.Matrix(300, 300)
	y := all.Part(1<<17, 300*300).Matrix(300, 300)
	sum := all.Part(1<<17-300, 300)
	if n := testing.AllocsPerRun(3, func() { d.MatMul(y, x, x.T(), false); d.AddRows(sum, y) }); n != 0 {
		t.Errorf("%g allocations", n)
	}
	if err := d.Sync(t.Context()); err != nil {
		t.Fatal(err)
	}
}
