package cli

import (
	"fmt"
	"io"
	"time"

	"ringside/spec"
	"ringside/verdict"
)

// slowStop is how long a run must be stopping before that is printed. After a quicker stop, the verdict gives the same reason.
const slowStop = time.Second

// progress prints why a followed run waits or stops, and its warnings. A run that is starting or running shows that by its output.
type progress struct {
	out      io.Writer
	shown    string // the last reason
	warned   int    // how many warnings have been printed
	stopping *time.Timer
}

func (p *progress) show(run spec.Run) error {
	if run.Reason != p.shown || run.State != spec.Stopping {
		p.close()
	}
	say := func() { fmt.Fprintf(p.out, "run %s is %s: %s\n", run.ID, run.State, run.Reason) }
	switch {
	case run.Reason == p.shown:
	case run.State == spec.Queued:
		say()
	case run.State == spec.Stopping:
		p.stopping = time.AfterFunc(slowStop, say)
	}
	for ; p.warned < len(run.Warnings) && !run.State.Ended(); p.warned++ {
		fmt.Fprintf(p.out, "run %s goes on, with a WARNING: %s\n", run.ID, verdict.Summarise(&run.Warnings[p.warned]))
	}
	p.shown = run.Reason
	return nil
}

// close cancels a message about stopping that has not been printed yet.
func (p *progress) close() {
	if p.stopping != nil {
		p.stopping.Stop()
	}
}
