package cli

import (
	"context"
	"errors"
	"fmt"

	"ringside/client"
	"ringside/formats/ranklog"
	"ringside/spec"
)

// follow shows a run's output and progress until it ends, and then its verdict.
func (a *app) follow(ctx context.Context, c *client.Client, run spec.Run) (spec.Run, error) {
	out := a.stdout
	if a.json {
		out = a.stderr
	}
	fmt.Fprintf(a.stderr, "run %s (%s): %s/runs/%s\n", run.ID, run.Name, c.Server(), run.ID)
	showDependencies(a.stderr, run)
	log := ranklog.NewWriter(out, linePrefix(&run.Spec))
	progress := &progress{out: a.stderr, shown: run.Reason}
	ended, err := c.Follow(ctx, run.ID, run.Cursor, client.Follower{
		Log:     func(chunk spec.LogChunk) error { return log.Write(chunk) },
		Run:     progress.show,
		Patient: true,
	})
	progress.close()
	if err := errors.Join(err, log.Flush()); err != nil {
		return run, err
	}
	writeVerdict(a.stderr, ended)
	return ended, nil
}

// detached is the error of a command that has stopped following something that goes on. The command again shows it.
func detached(ctx context.Context, err error, what, again string) error {
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return exitError{exitFailed, fmt.Sprintf("ringside: detached from %s: %v\nTo look again: ringside %s", what, err, again)}
}

// linePrefix marks each line with its rank, if the run has several. Rank 0 of a built-in
// run gets no mark, so that its table stays as nccl-tests' parsers expect it.
func linePrefix(s *spec.Spec) func(rank int) string {
	if s.Slurm != nil { // As in its output file, but whole lines keep its tasks apart.
		return func(int) string { return "" }
	}
	if s.Processes() == 1 {
		return nil
	}
	return func(rank int) string {
		if rank == 0 && s.BuiltIn() {
			return ""
		}
		return ranklog.Prefix(rank)
	}
}
