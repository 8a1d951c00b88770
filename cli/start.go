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
	// Find out now whether the report can be written, and not after hours of runs.
	if s.junit != "" {
		if err := os.WriteFile(s.junit, nil, 0o644); err != nil {
			return usageErrorf("--junit: %v", err)
		}
	}
	// Catch Ctrl-C from here on, so that it also cancels a run that is still being submitted.
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)

	runs, err := a.runInOrder(ctx, c, s.detach, specs, interrupts)
	// The runs that did end are reported even after an error.
	reportErr := a.report(s, specs, runs)
	if err != nil {
		return invalidIn("", err)
	}
	return reportErr
}

// runInOrder returns the runs of the first specs, up to a cancelled run or an error.
func (a *app) runInOrder(ctx context.Context, c *client.Client, detach bool, specs []spec.Spec, interrupts chan os.Signal) ([]spec.Run, error) {
	runs := []spec.Run{}
	for _, next := range specs {
		run, err := c.Submit(ctx, next)
		if err != nil {
			return runs, err
		}
		if !detach {
			run, err = a.follow(ctx, c, run, interrupts)
			if err != nil {
				return runs, err
			}
		}
		runs = append(runs, run)
		if run.State == spec.Cancelled {
			break
		}
	}
	return runs, nil
}

// report prints the outcome of the runs, which are those of the first specs. It fails unless every spec succeeded or was detached.
func (a *app) report(s *submission, specs []spec.Spec, runs []spec.Run) error {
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
	isSuite := len(specs) > 1
	if isSuite {
		a.printSuite(specs, runs, passed)
	}
	if err := a.printForScripts(runs, isSuite, s.detach); err != nil {
		return err
	}
	if !s.detach && passed < len(specs) {
		return exitError{code: exitFailed}
	}
	return nil
}

// printForScripts prints what --json or --detach asks for.
func (a *app) printForScripts(runs []spec.Run, isSuite, detach bool) error {
	switch {
	case len(runs) == 0:
		return nil
	case a.json && isSuite:
		return a.printJSON(runs)
	case a.json:
		return a.printJSON(runs[0])
	case detach:
		_, err := fmt.Fprintln(a.stdout, runs[0].ID)
		return err
	}
	return nil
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
