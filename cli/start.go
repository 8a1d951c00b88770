package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"

	"ringside/client"
	"ringside/spec"
)

// start submits one run or a group and, unless detached, follows it to its end.
func (a *app) start(ctx context.Context, c *client.Client, s *submission, docs ...*spec.Document) error {
	if s.detach && s.junit != "" {
		return usageErrorf("a report needs the results, so --junit cannot go with --detach; give it to `ringside wait` afterwards")
	}
	if err := checkReport(s.junit); err != nil {
		return err
	}
	// Catch Ctrl-C from here on, so that it also cancels what is still being submitted.
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)

	if spec.IsGroup(docs) {
		return a.startGroup(ctx, c, s, docs, interrupts)
	}
	return a.startRun(ctx, c, s, docs[0], interrupts)
}

func (a *app) startRun(ctx context.Context, c *client.Client, s *submission, doc *spec.Document, interrupts <-chan os.Signal) error {
	run, err := c.SubmitDocument(ctx, doc)
	if err != nil {
		return reportError(s.junit, invalidIn(s.file, err))
	}
	if s.detach {
		return a.printDetached(run.ID, run)
	}
	ctx, stop := a.cancelOnInterrupt(ctx, "run "+run.ID, interrupts, func(ctx context.Context) error {
		_, err := c.Cancel(ctx, run.ID)
		return err
	})
	defer stop()
	ended, err := a.follow(ctx, c, run)
	if err != nil {
		return reportError(s.junit, detached(ctx, err, "run "+run.ID, "logs -f "+run.ID))
	}
	return a.reportRuns([]spec.Run{ended}, s.junit)
}

func (a *app) startGroup(ctx context.Context, c *client.Client, s *submission, docs []*spec.Document, interrupts <-chan os.Signal) error {
	group, err := c.SubmitGroup(ctx, docs)
	if err != nil {
		return reportError(s.junit, invalidIn(s.file, err))
	}
	if s.detach {
		return a.printDetached(group.ID, group)
	}
	ctx, stop := a.cancelOnInterrupt(ctx, "group "+group.ID, interrupts, func(ctx context.Context) error {
		_, err := c.CancelGroup(ctx, group.ID, false)
		return err
	})
	defer stop()
	follow := a.followEnds
	if group.InOrder {
		follow = a.followInOrder
	}
	return a.awaitGroup(ctx, c, group, follow, s.junit)
}

// printDetached prints the id of a run or a group, or all of it as JSON.
func (a *app) printDetached(id string, submitted any) error {
	if a.json {
		return a.printJSON(submitted)
	}
	_, err := fmt.Fprintln(a.stdout, id)
	return err
}
