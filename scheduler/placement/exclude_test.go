package placement

import (
	"testing"

	"ringside/spec"
)

func TestExcludedNodesAreNeitherTakenNorReserved(t *testing.T) {
	c := clusterOf(2)
	c.hold(Running{Run: 1}, 8, 2)
	c.want(t,
		"a: ranks_per_node: 8, exclude: [n1]", "1 is busy, 1 is excluded (n1)",
		"a: exclude: [n1, n2, n9]", "2 are excluded (n1); it can never fit",
		"a: ranks_per_node: 8", "@n1")
}

func TestNothingIsPreemptedOnAnExcludedNode(t *testing.T) {
	c := clusterOf(2)
	c.hold(Running{Run: 1, Preemptible: true}, 8, 1)
	c.hold(Running{Run: 2, Preemptible: true}, 8, 2)
	c.want(t, "a: priority: 1, exclude: [n2]", "preempts [1]")
}

func TestAnExcludedGPUNodeDoesNotDecideTheDevice(t *testing.T) {
	c := clusterOf(2)
	c.Nodes[1].Device = spec.DeviceCPU
	c.want(t, "a: exclude: [n1]", "@n2")
}
