package session

import (
	"cmp"
	"reflect"

	"ringside/hardware/rdma"
	"ringside/spec"
	"ringside/verdict"
	"ringside/wire"
)

// RecordFabric reports any news about how NCCL moves the run's data. Each node's first
// rank also warns if NCCL chose TCP on a node with RDMA adapters.
func (s *Session) RecordFabric(fabric spec.Fabric) error {
	if fabric.Transport != spec.TransportNCCL {
		return nil
	}
	before := s.fabric
	fabric.Network = cmp.Or(fabric.Network, before.Network)
	fabric.GPUDirect = cmp.Or(fabric.GPUDirect, before.GPUDirect)
	s.fabric = fabric
	if s.Job.Rank == 0 && !reflect.DeepEqual(fabric, before) {
		if err := s.Emit(wire.Event{Fabric: &fabric}); err != nil {
			return err
		}
	}
	// A one-node diagnosis warns too, on behalf of later runs that will span nodes.
	usesNetwork := s.Job.Spec.Nodes > 1 || s.Job.Spec.Kind == spec.KindDiagnose && (s.Job.Diagnosis == nil || !s.Job.Diagnosis.Preflight)
	fellBack := fabric.Network == spec.NetworkSocket && before.Network != spec.NetworkSocket
	if s.Job.LocalRank != 0 || !usesNetwork || !fellBack || !rdma.Present(cmp.Or(s.Job.HostRoot, "/")) {
		return nil
	}
	return s.Emit(wire.Event{Warning: verdict.SocketFallback(s.Job.Rank, s.Job.Node)})
}
