package worker

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/supervisor"
)

func TestProcessSeesAllItsAllocationsGPUsInLocalRankOrder(t *testing.T) {
	gpuNode := wire.Hello{Device: spec.DeviceCUDA, Devices: []spec.Device{{Index: 4}, {Index: 5}, {Index: 6}, {Index: 7}}}
	s := &allocation{w: &worker{hello: gpuNode, folder: &dataFolder{}}}
	want := &wire.Allocation{
		Device: spec.DeviceCUDA, Spec: spec.Spec{Env: map[string]string{"CUDA_VISIBLE_DEVICES": "0"}},
		Slots: []int{3, 1, 0}, Processes: []wire.Process{{LocalRank: 2, Slots: []int{0}}},
	}
	var planned supervisor.Process
	err := s.environment(want, want.Processes[0], nil, &planned)
	env := planned.Env
	if err != nil || env["CUDA_VISIBLE_DEVICES"] != "7,5,4" || env["CUDA_DEVICE_ORDER"] != "PCI_BUS_ID" {
		t.Errorf("got %v, %v", env, err)
	}
	want.Slots = []int{4}
	err = s.environment(want, want.Processes[0], nil, &planned)
	cause, _ := errors.AsType[*spec.Cause](err)
	wantCause(t, cause, spec.CauseInvalidDevice, "slot 4")

	want.Device = spec.DeviceCPU
	err = s.environment(want, want.Processes[0], nil, &planned)
	env = planned.Env
	if visible, set := env["CUDA_VISIBLE_DEVICES"]; err != nil || !set || visible != "" {
		t.Errorf("for the CPU device, got %v, %v", env, err)
	}
}

func TestCUDARankNeverFallsBackToTheCPU(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	cuda := func(id string) wire.Allocation {
		allocation := builtIn(id, "true")
		allocation.Device, allocation.Slots, allocation.Processes[0].Slots = spec.DeviceCUDA, nil, nil
		return allocation
	}
	n := startNode(t)
	wantExits(t, n.run(cuda("absent")))
	n.stop() // the cause outlasts the worker that found it
	n.start()
	wantCause(t, n.awaitDone("absent").Cause, spec.CauseMissingLibrary, "ringside-cuda")

	program := "#!/bin/sh\n[ $1 = rank ] && [ -s $2 ] && echo \"$0: error while loading shared libraries: libcuda.so.1: cannot open\" >&2\nexit 127"
	if err := os.WriteFile(filepath.Join(bin, "ringside-cuda"), []byte(program), 0o700); err != nil {
		t.Fatal(err)
	}
	status := n.run(cuda("driverless"))
	wantExits(t, status, "127")
	wantCause(t, status.Processes[0].Exit.Cause, spec.CauseMissingLibrary, "libcuda.so.1")
}
