package cli

import (
	"fmt"
	"io"
	"time"

	"ringside/spec"
	"ringside/verdict"
)

// slowStop is how long a run stops before that is said. A quicker one's verdict says the same.
const slowStop = time.Second

// progress tells of a followed run's waits and warnings. Starting and running speak for themselves.
type progress struct {
	out      io.Writer
	shown    string // the last reason
	warned   int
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

// close drops what has not been said yet.
func (p *progress) close() {
	if p.stopping != nil {
		p.stopping.Stop()
	}
}
