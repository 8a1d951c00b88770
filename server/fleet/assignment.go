package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// An assignment is one frame. Allocations of more than smallAllocationBytes get half of it, in the order in which they were placed.
const (
	smallAllocationBytes  = 16 << 10
	largeAllocationsBytes = wire.MaxMessageBytes / 2
)

// assign sends the node's assignment, now and whenever it changes.
func (l *link) assign(ctx context.Context) error {
	changed, stop := l.fleet.store.Watch(store.AssignmentTopic(l.hello.Name))
	defer stop()
	var before []wire.Allocation
	for {
		assignment, err := l.fleet.lifecycle.Assignment(ctx, l.hello.Name, before...)
		if err != nil {
			return fmt.Errorf("read the assignment: %w", err)
		}
		before = slices.Clone(assignment.Allocations)
		assignment.Allocations, err = l.fit(ctx, assignment.Allocations)
		if err != nil {
			return fmt.Errorf("prepare the assignment: %w", err)
		}
		if err := l.send(wire.FromServer{Assignment: &assignment}); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// fit gives allocations their secrets, and leaves out those for which the frame has no room yet.
func (l *link) fit(ctx context.Context, allocations []wire.Allocation) ([]wire.Allocation, error) {
	fitted := make([]wire.Allocation, 0, len(allocations))
	room := largeAllocationsBytes
	for _, allocation := range allocations {
		if err := l.fleet.secrets.Reveal(ctx, &allocation); err != nil {
			return nil, err
		}
		encoded, err := json.Marshal(allocation)
		if err != nil {
			return nil, err
		}
		size := len(encoded)
		if size > smallAllocationBytes && size <= largeAllocationsBytes {
			room -= size
		}
		switch {
		case size <= smallAllocationBytes, size <= largeAllocationsBytes && (room >= 0 || allocation.Started):
			fitted = append(fitted, allocation)
		case allocation.Stop:
			fitted = append(fitted, onlyToStop(allocation))
		case size > largeAllocationsBytes:
			err = l.fleet.lifecycle.FailAttempt(ctx, allocation.AttemptID, spec.Cause{Code: spec.CauseBadInput,
				Evidence: fmt.Sprintf("its spec, secrets and list of nodes come to %d bytes for a node, over the limit of %viB", size, spec.Size(largeAllocationsBytes)),
				Advice:   "Put long text in a file of the workdir, and ask for fewer secrets."})
		default:
			err = l.fleet.lifecycle.ExplainStart(ctx, allocation.AttemptID,
				fmt.Sprintf("waiting for earlier runs with large specs to end, since a node takes %viB of those at a time", spec.Size(largeAllocationsBytes)))
		}
		if err != nil {
			return nil, err
		}
	}
	return fitted, nil
}

// onlyToStop is an allocation without all that it would take to start it.
func onlyToStop(allocation wire.Allocation) wire.Allocation {
	allocation.Spec = spec.Spec{Kind: allocation.Spec.Kind, Grace: allocation.Spec.Grace}
	allocation.Layout = nil
	allocation.Processes = nil
	allocation.Secrets = nil
	allocation.Masked = nil
	return allocation
}
