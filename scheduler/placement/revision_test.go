package placement

import (
	"testing"

	"ringside/spec"
	"ringside/wire"
)

func TestAShellIsNotPlacedOnAWorkerWithoutTerminals(t *testing.T) {
	c := clusterOf(2)
	c.Nodes[0].Revision = wire.RevisionStreams - 1
	c.Nodes[1].Revision = wire.RevisionStreams
	c.Queue = []Request{request(1, "a", "ranks_per_node: 1"), request(2, "a", "ranks_per_node: 1")}
	c.Queue[1].Spec.Shell = &spec.Shell{}
	c.wantPlaced(t, "1: [{n1 [0]}]2: [{n2 [0]}]")
}

func TestABatchJobIsNotPlacedOnAWorkerWithoutSrun(t *testing.T) {
	c := clusterOf(2)
	c.Nodes[0].Revision = wire.RevisionSlurm - 1
	c.Nodes[1].Revision = wire.RevisionSlurm
	c.Queue = []Request{request(1, "a", "ranks_per_node: 1"), request(2, "a", "ranks_per_node: 1")}
	c.Queue[1].Spec.Slurm = &spec.Slurm{}
	c.wantPlaced(t, "1: [{n1 [0]}]2: [{n2 [0]}]")
}

func TestTensorParallelIsNotPlacedOnAWorkerThatWouldIgnoreIt(t *testing.T) {
	c := clusterOf(2)
	c.Nodes[0].Revision = wire.RevisionTensorParallel - 1
	c.Nodes[1].Revision = wire.RevisionTensorParallel
	c.Queue = []Request{request(1, "a", "ranks_per_node: 1"), request(2, "a", "ranks_per_node: 1")}
	c.Queue[0].Spec.Train = &spec.Train{TensorParallel: 1}
	c.Queue[1].Spec.Train = &spec.Train{TensorParallel: 2}
	c.wantPlaced(t, "1: [{n1 [0]}]2: [{n2 [0]}]")
}
