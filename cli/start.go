package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"

	"ringside/client"
	"ringside/formats/junit"
	"ringside/spec"
)

// start submits specs and, unless detached, follows each run to its end before it submits the next.
// A failed run does not end a suite; a cancelled one does.
func (a *app) start(ctx context.Context, c *client.Client, s *submission, specs ...spec.Spec) error {
	if s.detach && (len(specs) > 1 || s.junit != "") {
		return usageErrorf("a suite runs in order and a report needs its results, so they cannot be detached; use nohup or tmux")
	}
	if s.junit != "" { // now, and not after hours of runs
		if err := os.WriteFile(s.junit, nil, 0o644); err != nil {
			return usageErrorf("--junit: %v", err)
		}
	}
	// From here on Ctrl-C is held, so that a run that is being submitted is cancelled too.
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)

	runs := []spec.Run{}
	var err error
	for _, next := range specs {
		var run spec.Run
		if run, err = c.Submit(ctx, next); err == nil && !s.detach {
			run, err = a.follow(ctx, c, run, interrupts)
		}
		if err != nil {
			break
		}
		if runs = append(runs, run); run.State == spec.Cancelled {
			break
		}
	}
	if reportErr := a.report(s, specs, runs); err == nil {
		return reportErr
	}
	return invalidIn("", err)
}

// report gives the one verdict of the runs, which are those of the first specs.
func (a *app) report(s *submission, specs []spec.Spec, runs []spec.Run) (err error) {
	passed := 0
	for _, run := range runs {
		if run.State == spec.Succeeded {
			passed++
		}
	}
	if s.junit != "" {
		if err := os.WriteFile(s.junit, junit.Report(specs, runs), 0o644); err != nil {
			return err
		}
	}
	if len(specs) > 1 {
		a.printSuite(specs, runs, passed)
	}
	switch {
	case len(runs) == 0:
	case a.json && len(specs) > 1:
		err = a.printJSON(runs)
	case a.json:
		err = a.printJSON(runs[0])
	case s.detach:
		_, err = fmt.Fprintln(a.stdout, runs[0].ID)
	}
	if err == nil && !s.detach && passed < len(specs) {
		return exitError{code: exitFailed}
	}
	return err
}

func (a *app) printSuite(specs []spec.Spec, runs []spec.Run, passed int) {
	verdict := "passed"
	if passed < len(specs) {
		verdict = "FAILED"
	}
	fmt.Fprintf(a.stderr, "\nthe suite %s: %d of %d runs succeeded\n", verdict, passed, len(specs))
	t := newTable(a.stderr)
	for _, run := range runs {
		t.row("  "+run.ID, run.State, run.Name, run.Reason)
	}
	for _, s := range specs[len(runs):] {
		t.row("  -", "not run", s.Name, "")
	}
	t.flush()
}
