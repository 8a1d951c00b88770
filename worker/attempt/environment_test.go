package attempt

import (
	"errors"
	"strings"
	"testing"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/datadir"
	"ringside/worker/supervisor"
)

// environmentOnGPUNode is what a process gets on a node with GPUs 4 to 7, if its spec also sets CUDA_VISIBLE_DEVICES.
func environmentOnGPUNode(device spec.DeviceKind, slots ...int) (map[string]string, error) {
	node := &Node{Folder: &datadir.Folder{}, Device: spec.DeviceCUDA, Devices: []spec.Device{{Index: 4}, {Index: 5}, {Index: 6}, {Index: 7}}}
	last := len(slots) - 1
	want := &wire.Allocation{
		Device:    device,
		Spec:      spec.Spec{Env: map[string]string{"CUDA_VISIBLE_DEVICES": "0"}},
		Slots:     slots,
		Processes: []wire.Process{{LocalRank: last, Slots: slots[last:]}},
	}
	var planned supervisor.Process
	err := (&Allocation{node: node}).environment(want, want.Processes[0], nil, &planned)
	return planned.Env, err
}

func TestProcessSeesAllItsAllocationsGPUsInLocalRankOrder(t *testing.T) {
	env, err := environmentOnGPUNode(spec.DeviceCUDA, 3, 1, 0)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"CUDA_VISIBLE_DEVICES": "7,5,4", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"} {
		if env[name] != want {
			t.Errorf("%s is %q, want %q", name, env[name], want)
		}
	}
}

func TestSlotThatTheNodeLacksIsAnInvalidDevice(t *testing.T) {
	_, err := environmentOnGPUNode(spec.DeviceCUDA, 4)
	cause, isCause := errors.AsType[*spec.Cause](err)
	if !isCause || cause.Code != spec.CauseInvalidDevice {
		t.Fatalf("got %v, want the cause %s", err, spec.CauseInvalidDevice)
	}
	if !strings.Contains(cause.Evidence, "slot 4") {
		t.Errorf("the evidence is %q, want it to name slot 4", cause.Evidence)
	}
	if cause.Advice == "" {
		t.Error("the cause has no advice")
	}
}

func TestCPURunOnAGPUNodeSeesNoGPU(t *testing.T) {
	env, err := environmentOnGPUNode(spec.DeviceCPU, 4)
	if err != nil {
		t.Fatal(err)
	}
	if visible, set := env["CUDA_VISIBLE_DEVICES"]; !set || visible != "" {
		t.Errorf("CUDA_VISIBLE_DEVICES is %q (set: %v), want it set and empty", visible, set)
	}
}

func TestCPURunWithNoSlotsSeesNoAcceleratorEvenInAnExecSession(t *testing.T) {
	for device, hidden := range map[spec.DeviceKind]string{
		spec.DeviceCUDA: "CUDA_VISIBLE_DEVICES=", spec.DeviceROCm: "HIP_VISIBLE_DEVICES=-1", spec.DeviceAscend: "ASCEND_RT_VISIBLE_DEVICES=",
	} {
		name, value, _ := strings.Cut(hidden, "=")
		node := &Node{Folder: &datadir.Folder{}, Device: device, Devices: []spec.Device{{Index: 0}}}
		want := &wire.Allocation{
			Device:    spec.DeviceCPU,
			Spec:      spec.Spec{Env: map[string]string{name: "0"}},
			Processes: []wire.Process{{}, {ID: 1, Role: wire.RoleExec}, {ID: 2, Role: wire.RoleSSH}},
		}
		for _, p := range want.Processes {
			var planned supervisor.Process
			if err := (&Allocation{node: node}).environment(want, p, nil, &planned); err != nil {
				t.Fatal(err)
			}
			if got, set := planned.Env[name]; !set || got != value {
				t.Errorf("process %d has %s=%q (set: %v), want %q", p.ID, name, got, set, value)
			}
		}
	}
}

func TestCPUsSetTheThreadsUnlessTheSpecDoes(t *testing.T) {
	for threads, s := range map[string]spec.Spec{
		"":  {},
		"4": {CPUs: 4},
		"2": {CPUs: 4, Env: map[string]string{"OMP_NUM_THREADS": "2"}},
	} {
		var planned supervisor.Process
		allocation := &Allocation{node: &Node{Folder: &datadir.Folder{}}}
		if err := allocation.environment(&wire.Allocation{Device: spec.DeviceCPU, Spec: s}, wire.Process{}, nil, &planned); err != nil {
			t.Fatal(err)
		}
		if got := planned.Env["OMP_NUM_THREADS"]; got != threads {
			t.Errorf("with cpus %d and env %v, OMP_NUM_THREADS is %q, want %q", s.CPUs, s.Env, got, threads)
		}
	}
}
