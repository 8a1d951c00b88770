package cli

import (
	"context"
	"fmt"
	"io"

	"ringside/client"
	"ringside/spec"
)

// groupFollower shows a group until it ends. It keeps the group up to date, so after an error that has all that is known.
type groupFollower func(context.Context, *client.Client, *spec.Group) error

// awaitGroup follows a group and reports its outcome. The runs that did end are reported even after an error.
func (a *app) awaitGroup(ctx context.Context, c *client.Client, group spec.Group, follow groupFollower, reportPath string) error {
	fmt.Fprintf(a.stderr, "group %s (%s): %s/groups/%[1]s\n", group.ID, spec.Count(group.Size, "run"), c.Server())
	err := follow(ctx, c, &group)
	reportErr := a.reportGroup(group, reportPath)
	if err != nil {
		return detached(ctx, err, "group "+group.ID, "wait --group "+group.ID)
	}
	return reportErr
}

// followInOrder shows the output and the verdict of one run after another.
func (a *app) followInOrder(ctx context.Context, c *client.Client, group *spec.Group) error {
	for i, run := range group.Runs {
		ended, err := a.follow(ctx, c, run)
		if err != nil {
			return err
		}
		group.Runs[i] = ended
		if ended.State == spec.Cancelled {
			break // the server cancels those behind it
		}
	}
	ended, err := c.FollowGroup(ctx, group.ID, func(spec.Run) {})
	if err != nil {
		return err
	}
	// A followed run has its ranks and attempts, which a group leaves out.
	runs := group.Runs
	latest := indexRuns(ended.Runs)
	for i, run := range runs {
		if at, kept := latest[run.ID]; kept && !run.State.Ended() {
			runs[i] = ended.Runs[at]
		}
	}
	*group = ended
	group.Runs = runs
	return nil
}

// followEnds prints a line for each run that ends.
func (a *app) followEnds(ctx context.Context, c *client.Client, group *spec.Group) error {
	if len(group.Runs) > 0 {
		showDependencies(a.stderr, group.Runs[0])
	}
	lines := &endLines{out: a.stderr, group: group, index: indexRuns(group.Runs), ended: map[string]bool{}}
	ended, err := c.FollowGroup(ctx, group.ID, lines.show)
	if err != nil {
		return err
	}
	*group = ended
	return nil
}

// indexRuns maps the runs' ids to their places in the list.
func indexRuns(runs []spec.Run) map[string]int {
	index := make(map[string]int, len(runs))
	for i, run := range runs {
		index[run.ID] = i
	}
	return index
}

// endLines prints the ends of a group's runs, and why its first run waits.
type endLines struct {
	out   io.Writer
	group *spec.Group
	index map[string]int
	ended map[string]bool
}

func (l *endLines) show(run spec.Run) {
	at, known := l.index[run.ID]
	if !known || l.ended[run.ID] {
		return
	}
	if at == 0 && run.State == spec.Queued && run.Reason != l.group.Runs[at].Reason && !justAdmitted(run) {
		fmt.Fprintf(l.out, "run %s is queued: %s\n", run.ID, printable(run.Reason))
	}
	l.group.Runs[at] = run
	if !run.State.Ended() {
		return
	}
	l.ended[run.ID] = true
	// Thousands of these may end at once, all for one reason.
	if run.State == spec.Cancelled && run.StartedAt == nil {
		return
	}
	line := fmt.Sprintf("[%d/%d] run %s (%s) %s", len(l.ended), l.group.Size, run.ID, run.Name, run.State)
	if run.StartedAt != nil {
		line += " after " + duration(run)
	}
	if run.State != spec.Succeeded {
		line += ": " + run.Reason
	}
	fmt.Fprintln(l.out, printable(line))
}
