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

// An assignment is one frame. Shares of more than smallShareBytes get half of it, in the order in which they were placed.
const (
	smallShareBytes  = 16 << 10
	largeSharesBytes = wire.MaxMessageBytes / 2
)

// assign sends the node's assignment, now and whenever it changes.
func (l *link) assign(ctx context.Context) error {
	changed, stop := l.fleet.store.Watch(store.AssignmentTopic(l.hello.Name))
	defer stop()
	var before []wire.Share
	for {
		assignment, err := l.fleet.scheduler.Assignment(ctx, l.hello.Name, before...)
		if err != nil {
			return fmt.Errorf("read the assignment: %w", err)
		}
		before = slices.Clone(assignment.Shares)
		if assignment.Shares, err = l.fit(ctx, assignment.Shares); err != nil {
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

// fit gives shares their secrets, and leaves out those for which the frame has no room yet.
func (l *link) fit(ctx context.Context, shares []wire.Share) ([]wire.Share, error) {
	fitted := make([]wire.Share, 0, len(shares))
	room := largeSharesBytes
	for _, share := range shares {
		if err := l.fleet.secrets.Reveal(ctx, &share); err != nil {
			return nil, err
		}
		encoded, err := json.Marshal(share)
		if err != nil {
			return nil, err
		}
		size := len(encoded)
		if size > smallShareBytes && size <= largeSharesBytes {
			room -= size
		}
		switch {
		case size <= smallShareBytes, size <= largeSharesBytes && (room >= 0 || share.Started):
			fitted = append(fitted, share)
		case share.Stop:
			fitted = append(fitted, onlyToStop(share))
		case size > largeSharesBytes:
			err = l.fleet.scheduler.FailAttempt(ctx, share.AttemptID, spec.Cause{Code: spec.CauseBadInput,
				Evidence: fmt.Sprintf("its spec, secrets and list of nodes come to %d bytes for a node, over the limit of %viB", size, spec.Size(largeSharesBytes)),
				Advice:   "Put long text in a file of the workdir, and ask for fewer secrets."})
		default:
			err = l.fleet.scheduler.ExplainStart(ctx, share.AttemptID,
				fmt.Sprintf("waiting for earlier runs with large specs to end, since a node takes %viB of those at a time", spec.Size(largeSharesBytes)))
		}
		if err != nil {
			return nil, err
		}
	}
	return fitted, nil
}

// onlyToStop is a share without all that it would take to start it.
func onlyToStop(share wire.Share) wire.Share {
	share.Spec = spec.Spec{Kind: share.Spec.Kind, Grace: share.Spec.Grace}
	share.Layout = nil
	share.Processes = nil
	share.Secrets = nil
	share.Masked = nil
	return share
}
