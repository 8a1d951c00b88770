package collective

import (
	"context"
	"errors"
	"fmt"

	"ringside/rank/device"
	"ringside/spec"
)

// Mesh is a rank's two communicators in a run with tensor parallelism.
type Mesh struct {
	// Tensor joins the neighbours that hold one copy of the model. It is nil if one rank does.
	Tensor Communicator
	// Data joins the ranks that have this one's place in each such group.
	Data Communicator

	stage [1]Call // kept so that Start does not allocate
}

// JoinMesh joins a mesh whose Tensor has size members. Data is shaped by comm, as in [JoinWorld].
func JoinMesh(ctx context.Context, transport Transport, memory device.Memory, rank, ranks, size int, comm spec.Comm) (*Mesh, error) {
	if size == 1 {
		world, err := JoinWorld(ctx, transport, memory, rank, ranks, comm)
		return &Mesh{Data: world}, err
	}
	group, place := rank/size, rank%size
	within := &joiner{
		transport: transport, memory: memory, name: fmt.Sprint("tensor-", group),
		first: rank - place, stride: 1, rank: place, ranks: size, comm: spec.Comm{Count: comm.Count, Timeout: comm.Timeout},
	}
	tensor, err := within.joinCopies(ctx)
	if err != nil {
		return nil, err
	}
	comm.GroupSize /= size
	name := fmt.Sprint("data-", place)
	across := &joiner{
		transport: transport, memory: memory, name: name, prefix: name + "-",
		first: place, stride: size, rank: group, ranks: ranks / size, comm: comm,
	}
	data, err := across.joinCopies(ctx)
	if err != nil {
		_ = tensor.Close() // report the failure to join instead
		return nil, err
	}
	return &Mesh{Tensor: tensor, Data: data}, nil
}

// Start starts sums, all-gathers or broadcasts among all ranks of the run. They are done after Data's Wait.
func (m *Mesh) Start(ctx context.Context, calls ...Call) error {
	if m.Tensor == nil {
		return m.Data.Start(ctx, calls...)
	}
	for _, call := range calls {
		if err := m.span(ctx, call); err != nil {
			return err
		}
	}
	return nil
}

// span makes a call within each group, and then across the groups.
func (m *Mesh) span(ctx context.Context, call Call) error {
	size := m.Tensor.Size()
	within, across := call, call
	switch call.Kind {
	case AllGather:
		across.Count *= size
		bytes := across.Count * call.Type.Size()
		within.Recv = call.Recv.Slice(m.Data.Rank()*bytes, bytes)
	case Broadcast:
		within.Root = call.Root % size
		across.Root = call.Root / size
		if m.Data.Rank() != across.Root { // what this group shares is then overwritten
			within.Send = call.Recv
		}
	default:
	}
	across.Send = within.Recv
	if err := m.perform(ctx, m.Tensor, within); err != nil {
		return err
	}
	if err := m.perform(ctx, m.Data, across); err != nil {
		return err
	}
	if call.Kind != AllReduce {
		return nil
	}
	// Each place's communicator may add in its own order, and all ranks need the same bits.
	return m.perform(ctx, m.Tensor, Call{Kind: Broadcast, Send: call.Recv, Recv: call.Recv, Count: call.Count, Type: call.Type})
}

func (m *Mesh) perform(ctx context.Context, c Communicator, call Call) error {
	m.stage[0] = call
	return Perform(ctx, c, m.stage[:]...)
}

// Close closes both communicators.
func (m *Mesh) Close() error {
	if m.Tensor == nil {
		return m.Data.Close()
	}
	return errors.Join(m.Tensor.Close(), m.Data.Close())
}
