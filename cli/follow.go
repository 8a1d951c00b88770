package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"ringside/client"
	"ringside/formats/ranklog"
	"ringside/spec"
)

var errDetached = errors.New("interrupted again")

// follow shows a run's output and progress until it ends. The first interrupt
// cancels the run, and the second stops waiting for that.
func (a *app) follow(ctx context.Context, c *client.Client, run spec.Run, interrupts <-chan os.Signal) (spec.Run, error) {
	ctx, detach := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer detach(nil)
	watching.Go(func() { a.cancelOnInterrupt(ctx, c, run.ID, interrupts, detach) })

	out := a.stdout
	if a.json {
		out = a.stderr
	}
	fmt.Fprintf(a.stderr, "run %s (%s): %s/runs/%s\n", run.ID, run.Name, c.Server(), run.ID)
	log := ranklog.NewWriter(out, linePrefix(&run.Spec))
	progress := &progress{out: a.stderr, shown: run.Reason}
	ended, err := c.Follow(ctx, run.ID, run.Cursor, client.Follower{
		Log: func(chunk spec.LogChunk) error { return log.Write(chunk) },
		Run: progress.show,
	})
	progress.close()
	err = errors.Join(err, log.Flush())
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return run, exitError{exitFailed, fmt.Sprintf("ringside: detached from run %s: %v\nTo look again: ringside logs -f %[1]s", run.ID, err)}
	}
	writeVerdict(a.stderr, ended)
	return ended, nil
}

func (a *app) cancelOnInterrupt(ctx context.Context, c *client.Client, id string, interrupts <-chan os.Signal, detach context.CancelCauseFunc) {
	var cancelling sync.WaitGroup
	defer cancelling.Wait()
	for first := true; ; first = false {
		select {
		case <-interrupts:
		case <-ctx.Done():
			return
		}
		if !first {
			detach(errDetached)
			return
		}
		fmt.Fprintf(a.stderr, "\ncancelling run %s; Ctrl-C again to stop waiting\n", id)
		cancelling.Go(func() {
			if _, err := c.Cancel(ctx, id); err != nil {
				detach(fmt.Errorf("could not cancel it: %w", err))
			}
		})
	}
}

// linePrefix marks each line with its rank, if the run has several. Rank 0 of a built-in
// run gets no mark, so that its table stays as nccl-tests' parsers expect it.
func linePrefix(s *spec.Spec) func(rank int) string {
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
