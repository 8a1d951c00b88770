// Package ingest stores what runs produce: logs, events, metrics and artifacts.
package ingest

import (
	"context"
	"errors"
	"log/slog"

	"ringside/store"
	"ringside/wire"
)

// Ingest takes runs' results into the store.
type Ingest struct {
	store *store.Store
	log   *slog.Logger
}

// New returns an Ingest over the store.
func New(s *store.Store, log *slog.Logger) *Ingest { return &Ingest{store: s, log: log} }

// Output stores what a node shipped, and returns an acknowledgement for each
// entry. The data and the offset behind it are one commit, so however often a
// byte is shipped, it is stored once.
func (in *Ingest) Output(ctx context.Context, node string, outputs []wire.Output) ([]wire.Ack, error) {
	acks := make([]wire.Ack, len(outputs))
	return acks, in.store.Write(ctx, func(tx *store.Tx) (err error) {
		for i, output := range outputs {
			if acks[i], err = in.output(tx, node, output); err != nil {
				return err
			}
		}
		return nil
	})
}

func (in *Ingest) output(tx *store.Tx, node string, output wire.Output) (wire.Ack, error) {
	ack := output.Position
	ack.Offset += int64(len(output.Data))

	attempt, err := tx.Attempt(output.AttemptID)
	var process *store.Process
	if err == nil {
		process, err = tx.Process(attempt.ID, output.Process)
	}
	known := output.Stream == wire.StreamLog || output.Stream == wire.StreamEvents
	if errors.Is(err, store.ErrNotFound) || (err == nil && (process.Node != node || !known || output.Offset < 0)) {
		return ack, nil // not this node's to report; the acknowledgement lets it move on
	}
	if err != nil {
		return ack, err
	}

	stored, err := tx.StoredOffset(output.Position)
	if err != nil || stored >= ack.Offset || len(output.Data) == 0 {
		ack.Offset = max(ack.Offset, stored)
		return ack, err
	}
	start := max(output.Offset, stored)
	fresh := output.Data[start-output.Offset:]
	switch {
	case output.Stream == wire.StreamLog:
		err = tx.AppendLog(attempt.RunID, attempt.Number, process.Rank, start, fresh)
	case attempt.EndedAt == nil: // a node that comes back late adds to the log, but not to the results
		err = in.events(tx, attempt, process, fresh)
	}
	if err != nil {
		return ack, err
	}
	return ack, tx.SetStoredOffset(ack)
}
