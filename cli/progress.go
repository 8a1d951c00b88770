package cli

import (
	"fmt"
	"io"
	"slices"
	"time"

	"ringside/spec"
	"ringside/verdict"
)

// slowStop is how long a run must be stopping before that is printed. After a quicker stop, the verdict gives the same reason.
const slowStop = time.Second

// progress prints why a followed run waits or stops, and its warnings. A run that is starting or running shows that by its output.
type progress struct {
	out      io.Writer
	shown    string       // the last reason
	warned   []spec.Cause // the run's warnings, as of its last frame
	stopping *time.Timer
	pulls    pullNews
}

func (p *progress) show(run spec.Run) error {
	if run.Reason != p.shown || run.State != spec.Stopping {
		p.close()
	}
	say := func() { fmt.Fprintf(p.out, "run %s is %s: %s\n", run.ID, run.State, printable(run.Reason)) }
	switch {
	case run.Reason == p.shown, justAdmitted(run):
	case run.State == spec.Queued, p.pulls.isNews(run):
		say()
	case run.State == spec.Stopping:
		p.stopping = time.AfterFunc(slowStop, say)
	}
	if !run.State.Ended() {
		p.showWarnings(run)
	}
	p.shown = run.Reason
	return nil
}

// justAdmitted reports whether a run's turn has come, and the scheduler has yet to look at it. That is no news.
func justAdmitted(run spec.Run) bool {
	return (run.Group != "" || len(run.Spec.After) > 0) && run.Reason == spec.ReasonSubmitted
}

// showDependencies says which runs a run waits for. It has that reason from its submission, so no change would show it.
func showDependencies(w io.Writer, run spec.Run) {
	if len(run.Spec.After) > 0 && run.State == spec.Queued && !justAdmitted(run) {
		fmt.Fprintf(w, "run %s is queued: %s\n", run.ID, printable(run.Reason))
	}
}

// showWarnings prints each warning when it comes or names another rank, and says when a hang is over.
func (p *progress) showWarnings(run spec.Run) {
	hangs := func(w spec.Cause) bool { return w.Hangs() }
	if slices.ContainsFunc(p.warned, hangs) && !slices.ContainsFunc(run.Warnings, hangs) && run.State == spec.Running {
		fmt.Fprintf(p.out, "run %s has moved on, so the warning of a hang is withdrawn\n", run.ID)
	}
	for _, warning := range run.Warnings {
		if !slices.ContainsFunc(p.warned, func(old spec.Cause) bool { return repeats(warning, old) }) {
			fmt.Fprintf(p.out, "run %s goes on, with a WARNING: %s\n", run.ID, printable(verdict.Summarise(&warning)))
		}
	}
	p.warned = slices.Clone(run.Warnings)
}

// repeats reports whether a warning adds nothing to an earlier one. Only the probe has news under a code that has been seen.
func repeats(warning, earlier spec.Cause) bool {
	if !warning.Probe {
		return warning.Code == earlier.Code
	}
	return earlier.Probe && earlier.SameCulprit(&warning) && earlier.Attempt == warning.Attempt
}

// close cancels a message about stopping that has not been printed yet.
func (p *progress) close() {
	if p.stopping != nil {
		p.stopping.Stop()
	}
}
