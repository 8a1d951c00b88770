package collective

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ringside/rank/device"
	"ringside/spec"
)

// JoinWorld joins the communicator over all ranks of a run.
//
// With comm.Hierarchical, an all-reduce crosses between groups only among their first
// ranks. With a comm.Count above 1, calls rotate over that many copies and may
// overlap, so a call that needs another's result must follow a Wait.
func JoinWorld(ctx context.Context, transport Transport, memory device.Memory, rank, ranks int, comm spec.Comm) (Communicator, error) {
	j := &joiner{transport: transport, memory: memory, name: "world", stride: 1, rank: rank, ranks: ranks, comm: comm}
	return j.joinCopies(ctx)
}

// joiner joins the groups of one communicator, and remembers them so that a failure can close them.
type joiner struct {
	transport Transport
	memory    device.Memory
	name      string
	prefix    string // of the names of a hierarchy's groups
	// The members are the run's ranks from first on, stride apart. Rank and ranks count members.
	first, stride int
	rank, ranks   int
	comm          spec.Comm
	joined        []Communicator
}

func (j *joiner) joinCopies(ctx context.Context) (Communicator, error) {
	copies := make([]Communicator, j.comm.Count)
	for i := range copies {
		c, err := j.joinCopy(ctx, i)
		if err != nil {
			_ = closeAll(j.joined) // report the failure to join instead
			return nil, err
		}
		copies[i] = c
	}
	if len(copies) == 1 {
		return copies[0], nil
	}
	return &rotation{copies: copies, dealt: make([][]Call, len(copies))}, nil
}

// joinCopy joins copy number i of the communicator.
func (j *joiner) joinCopy(ctx context.Context, i int) (Communicator, error) {
	flat, err := j.join(ctx, fmt.Sprintf("%s.%d", j.name, i), 0, 1, j.ranks)
	if err != nil {
		return nil, err
	}
	if !j.comm.Hierarchical {
		return flat, nil
	}
	size := j.comm.GroupSize
	leader := j.rank - j.rank%size
	h := &hierarchy{transport: j.transport, memory: j.memory, flat: flat}
	h.group, err = j.join(ctx, fmt.Sprintf("%sgroup-%d.%d", j.prefix, j.rank/size, i), leader, 1, size)
	if err != nil {
		return nil, err
	}
	if j.rank == leader {
		h.leaders, err = j.join(ctx, fmt.Sprintf("%sleaders.%d", j.prefix, i), 0, size, j.ranks/size)
		if err != nil {
			return nil, err
		}
	}
	return h, nil
}

// join joins the group of size members, stride apart, that starts at first.
func (j *joiner) join(ctx context.Context, name string, first, stride, size int) (Communicator, error) {
	group := Group{Name: name, Members: make([]int, size), Rank: (j.rank - first) / stride, Timeout: time.Duration(j.comm.Timeout)}
	for i := range group.Members {
		group.Members[i] = j.first + (first+i*stride)*j.stride
	}
	c, err := j.transport.Join(ctx, group)
	if err != nil {
		return nil, err
	}
	j.joined = append(j.joined, c)
	return c, nil
}

func waitAll(ctx context.Context, communicators []Communicator) error {
	for _, c := range communicators {
		if err := c.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

func closeAll(communicators []Communicator) error {
	var err error
	for _, c := range communicators {
		err = errors.Join(err, c.Close())
	}
	return err
}
