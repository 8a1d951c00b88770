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

func TestProcessSeesAllItsAllocationsGPUsInLocalRankOrder(t *testing.T) {
	gpuNode := &Node{Folder: &datadir.Folder{}, Device: spec.DeviceCUDA, Devices: []spec.Device{{Index: 4}, {Index: 5}, {Index: 6}, {Index: 7}}}
	a := &Allocation{node: gpuNode}
	want := &wire.Allocation{
		Device: spec.DeviceCUDA, Spec: spec.Spec{Env: map[string]string{"CUDA_VISIBLE_DEVICES": "0"}},
		Slots: []int{3, 1, 0}, Processes: []wire.Process{{LocalRank: 2, Slots: []int{0}}},
	}
	var planned supervisor.Process
	err := a.environment(want, want.Processes[0], nil, &planned)
	env := planned.Env
	if err != nil || env["CUDA_VISIBLE_DEVICES"] != "7,5,4" || env["CUDA_DEVICE_ORDER"] != "PCI_BUS_ID" {
		t.Errorf("got %v, %v", env, err)
	}
	want.Slots = []int{4}
	err = a.environment(want, want.Processes[0], nil, &planned)
	cause, _ := errors.AsType[*spec.Cause](err)
	if cause == nil || cause.Code != spec.CauseInvalidDevice || !strings.Contains(cause.Evidence, "slot 4") || cause.Advice == "" {
		t.Errorf("the cause is %+v; want an invalid device that names slot 4, with advice", cause)
	}

	want.Device = spec.DeviceCPU
	err = a.environment(want, want.Processes[0], nil, &planned)
	env = planned.Env
	if visible, set := env["CUDA_VISIBLE_DEVICES"]; err != nil || !set || visible != "" {
		t.Errorf("for the CPU device, got %v, %v", env, err)
	}
}
