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
// With comm.Hierarchical, an all-reduce crosses between groups only among their
// first ranks. With a comm.Count above 1, calls take that many copies of it in
// turn and may overlap: a call that needs another's result must follow a Wait.
func JoinWorld(ctx context.Context, transport Transport, memory device.Memory, rank, ranks int, comm spec.Comm) (Communicator, error) {
	var joined []Communicator
	var err error
	// join makes the group of size ranks, stride apart, that starts at first.
	join := func(name string, first, stride, size int) Communicator {
		if err != nil {
			return nil
		}
		group := Group{Name: name, Members: make([]int, size), Rank: (rank - first) / stride, Timeout: time.Duration(comm.Timeout)}
		for i := range group.Members {
			group.Members[i] = first + i*stride
		}
		var c Communicator
		c, err = transport.Join(ctx, group)
		if err == nil {
			joined = append(joined, c)
		}
		return c
	}

	copies := make([]Communicator, comm.Count)
	for i := range copies {
		copies[i] = join(fmt.Sprintf("world.%d", i), 0, 1, ranks)
		if !comm.Hierarchical {
			continue
		}
		k := comm.GroupSize
		h := &hierarchy{transport: transport, memory: memory, flat: copies[i]}
		h.group = join(fmt.Sprintf("group-%d.%d", rank/k, i), rank-rank%k, 1, k)
		if rank%k == 0 {
			h.leaders = join(fmt.Sprintf("leaders.%d", i), 0, k, ranks/k)
		}
		copies[i] = h
	}
	switch {
	case err != nil:
		_ = closeAll(joined) // the failure to join is the one to report
		return nil, err
	case len(copies) == 1:
		return copies[0], nil
	default:
		return &rotation{copies: copies, dealt: make([][]Call, len(copies))}, nil
	}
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
