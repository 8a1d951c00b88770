package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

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
		failed := slices.ContainsFunc(before, func(a wire.Allocation) bool { return a.PeerFailed || a.Stalled })
		if err := l.awaitChange(ctx, changed, failed); err != nil {
			return err
		}
	}
}

// awaitChange waits for the next assignment. If a failed attempt waits for the node, a brief silence ends the connection.
func (l *link) awaitChange(ctx context.Context, changed <-chan struct{}, failed bool) error {
	for {
		var due <-chan time.Time
		if failed {
			left := l.fleet.briefSilence() - l.silence()
			if left <= 0 {
				return errors.New("it is silent, and a failed attempt waits for it")
			}
			due = time.After(left)
		}
		select {
		case <-due:
		case <-changed:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (l *link) silence() time.Duration {
	if since := l.silentSince.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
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
		small := size <= smallAllocationBytes
		tooLarge := size > largeAllocationsBytes
		if !small && !tooLarge {
			room -= size
		}
		switch {
		case small, !tooLarge && (room >= 0 || allocation.Started):
			fitted = append(fitted, allocation)
		case allocation.Stop:
			fitted = append(fitted, onlyToStop(allocation))
		case tooLarge:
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
	allocation.Job = nil
	allocation.Processes = nil
	allocation.Secrets = nil
	allocation.Masked = nil
	allocation.SubmitEnv = nil
	return allocation
}
