package ingest

import (
	"context"
	"errors"
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// unpack decodes a batch's body, and returns its size. A body that cannot be read fails its attempt.
func (in *Ingest) unpack(d *delivery) int {
	if len(d.batch.Body) == 0 {
		return len(d.batch.Summary)
	}
	if err := wire.Unpack(d.batch.Body, &d.body); err != nil {
		in.log.Error("cannot read a node's output", "attempt", d.batch.AttemptID, "node", d.node, "error", err)
		d.body = wire.BatchBody{Failure: unstorable(d.node)}
	}
	size := len(d.batch.Summary)
	for _, piece := range d.body.Pieces {
		size += len(piece.Data)
	}
	for _, values := range slices.Concat(d.body.Values, d.body.ProbeValues) {
		size += len(values.Series)
	}
	const pointBytes = 16
	for _, s := range d.body.Series {
		size += len(s.Name) + pointBytes*len(s.Steps)
	}
	return size
}

func unstorable(node string) *spec.Cause {
	return &spec.Cause{Code: spec.CauseExit, Evidence: "the server could not read some of its output from " + node, Advice: "The server's log has the error."}
}

// storeGroup settles the receipts of a group. Output that can never be stored fails its own attempt, and no other.
func (in *Ingest) storeGroup(a *attempt, group []*delivery) {
	// If that node hangs up meanwhile, the others try again.
	ctx := group[0].ctx
	err := in.commit(ctx, a, group)
	if err == nil || errors.Is(err, store.ErrNotFound) { // The run was deleted, or the database restored.
		return
	}
	clear(a.nodes)
	switch {
	case store.IsTransient(err):
		in.log.Warn("output waits on its nodes", "attempt", a.id, "error", err)
		for _, d := range group {
			d.receipt.Retry = true
		}
	case len(group) > 1:
		for _, d := range group {
			in.storeGroup(a, []*delivery{d})
		}
	default:
		in.log.Error("cannot store a node's output", "attempt", a.id, "node", group[0].node, "error", err)
		in.salvage(ctx, a, group[0])
	}
}

// salvage fails the attempt of a batch that cannot be stored. It keeps the batch's logs if it can.
func (in *Ingest) salvage(ctx context.Context, a *attempt, d *delivery) {
	logs := slices.DeleteFunc(d.body.Pieces, func(p wire.Piece) bool { return p.Stream != wire.StreamLog })
	for i := range logs {
		logs[i].Warnings = nil
	}
	for _, pieces := range [][]wire.Piece{logs, nil} {
		d.body = wire.BatchBody{Pieces: pieces, Failure: unstorable(d.node)}
		err := in.commit(ctx, a, []*delivery{d})
		if err == nil {
			return
		}
		if store.IsTransient(err) {
			break
		}
	}
	d.receipt.Retry = true
}

// commit stores a group of batches in one write: all of them, or none.
func (in *Ingest) commit(ctx context.Context, a *attempt, group []*delivery) error {
	if err := a.load(ctx, in.store); err != nil {
		return err
	}
	group, err := a.admit(ctx, in.store, group)
	if err != nil || len(group) == 0 {
		return err
	}
	c := &contents{attempt: a, log: in.log}
	for _, d := range group {
		c.add(d, in.store.Now())
	}
	a.written = len(c.curves.List)
	segments, err := in.store.PackSegments(ctx, a.runID, a.number, c.logs, c.values, c.probeValues)
	if err != nil {
		return err
	}
	err = in.store.WriteOutput(ctx, a.runID, func(tx *store.Tx) error { return c.write(tx, segments, in.runLogQuota) })
	if err != nil {
		in.store.Abandon(ctx, segments, err)
		return err
	}
	for _, d := range group {
		a.nodes[d.node].version = d.batch.Version
	}
	return nil
}
