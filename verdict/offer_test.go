package verdict_test

import (
	"fmt"
	"slices"
	"testing"

	"ringside/spec"
	"ringside/verdict"
)

func mixedCluster() []spec.Node {
	ready := func(name string, device spec.DeviceKind, slots int) spec.Node {
		return spec.Node{Name: name, State: spec.NodeReady, Connected: true, Device: device, Slots: slots, Labels: map[string]string{"name": name}}
	}
	away := ready("away", spec.DeviceCUDA, 8)
	away.Connected = false
	drained := ready("drained", spec.DeviceCUDA, 2)
	drained.State = spec.NodeDrained
	drained.Reason = "new fan"
	xid := spec.Finding{Code: "xid-79", Detail: "GPU 1 fell off the bus", Advice: "Reboot."}
	faulty := ready("faulty", spec.DeviceCUDA, 2)
	faulty.Withheld = []int{1}
	faulty.Health = []spec.Finding{xid}
	faulty.Faults = []spec.Finding{xid}
	return []spec.Node{away, ready("big", spec.DeviceCUDA, 8), ready("cpu", spec.DeviceCPU, 4), drained, faulty, ready("small", spec.DeviceCUDA, 4)}
}

func TestADiagnosisIsOfferedTheReadyNodesOfOneDevice(t *testing.T) {
	for want, choice := range map[string]spec.NodeChoice{
		"cuda [big small] [8 4]":      {},
		"cpu [big cpu small] [1 1 1]": {Device: spec.DeviceCPU},
		"cpu [cpu] [1]":               {Hosts: []string{"cpu", "faulty"}},
		"cuda [small] [4]":            {Selector: map[string]string{"name": "small"}},
		"cpu [] []":                   {Hosts: []string{"cpu"}, Device: spec.DeviceCUDA},
	} {
		offer := verdict.OfferNodes(mixedCluster(), choice)
		if got := fmt.Sprintf("%s %v %v", offer.Device, offer.Hosts, offer.HostSlots); got != want {
			t.Errorf("for %+v: got %s, want %s", choice, got, want)
		}
	}
}

func TestAnOfferSaysWhyEachNodeIsLeftOut(t *testing.T) {
	got := verdict.OfferNodes(mixedCluster(), spec.NodeChoice{}).LeftOut
	want := []string{
		"away offers no slot: not connected",
		"cpu has no NVIDIA GPU",
		"drained is drained: new fan",
		"faulty does not offer all its slots: withholds 1 slot; GPU 1 fell off the bus (Reboot.)",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnOfferHasTheMostGPUsThatEnoughNodesHave(t *testing.T) {
	for _, test := range []struct {
		choice spec.NodeChoice
		want   int
	}{
		{spec.NodeChoice{Nodes: 2}, 8},
		{spec.NodeChoice{Nodes: 3}, 4},
		{spec.NodeChoice{Nodes: 9}, 2},
		{spec.NodeChoice{Hosts: []string{"big", "small"}}, 4},
		{spec.NodeChoice{Hosts: []string{"cpu"}}, 0},
		{spec.NodeChoice{Device: spec.DeviceCPU}, 0},
	} {
		if got := verdict.OfferNodes(mixedCluster(), test.choice).GPUsPerNode; got != test.want {
			t.Errorf("for %+v: got %d, want %d", test.choice, got, test.want)
		}
	}
}
