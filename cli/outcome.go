package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"

	"ringside/formats/junit"
	"ringside/spec"
)

// checkReport finds out now whether a JUnit report can be written, and not after hours of runs.
func checkReport(path string) error {
	if err := writeReport(path, nil); err != nil {
		return usageErrorf("--junit: %v", err)
	}
	return nil
}

// writeReport does nothing if path is empty.
func writeReport(path string, report []byte) error {
	if path == "" {
		return nil
	}
	return os.WriteFile(path, report, 0o644)
}

// reportError returns err, which left no results, after writing it as the one failure of a JUnit report.
func reportError(path string, err error) error {
	return cmp.Or(err, writeReport(path, junit.Report([]spec.Run{{Name: "ringside", Reason: err.Error()}})))
}

// reportRuns writes what --junit and --json ask for. It fails unless every run succeeded.
func (a *app) reportRuns(runs []spec.Run, reportPath string) error {
	if err := writeReport(reportPath, junit.Report(runs)); err != nil {
		return err
	}
	if a.json {
		var value any = runs
		if len(runs) == 1 {
			value = runs[0]
		}
		if err := a.printJSON(value); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(runs, func(run spec.Run) bool { return run.State != spec.Succeeded }) {
		return exitError{code: exitFailed}
	}
	return nil
}

// reportGroup is reportRuns for a group. One that has not ended gets no verdict.
func (a *app) reportGroup(group spec.Group, reportPath string) error {
	if err := writeReport(reportPath, junit.GroupReport(group)); err != nil {
		return err
	}
	if group.State.Ended() {
		writeGroupVerdict(a.stderr, group)
	}
	ended := slices.DeleteFunc(slices.Clone(reached(group)), func(run spec.Run) bool { return !run.State.Ended() })
	if a.json && len(ended) > 0 {
		if err := a.printJSON(ended); err != nil {
			return err
		}
	}
	if group.State != spec.Succeeded {
		return exitError{code: exitFailed}
	}
	return nil
}

// reached is a group's runs without those that, in a suite in order, stand behind a cancelled one.
func reached(group spec.Group) []spec.Run {
	cancelled := slices.IndexFunc(group.Runs, func(run spec.Run) bool { return run.State == spec.Cancelled })
	if !group.InOrder || cancelled < 0 {
		return group.Runs
	}
	return group.Runs[:cancelled+1]
}

// writeGroupVerdict lists the runs below the verdict. Of a large parallel group it lists only the first failures.
func writeGroupVerdict(w io.Writer, group spec.Group) {
	const most = 30
	what := "group"
	if group.InOrder {
		what = "suite"
	}
	verdict := "FAILED"
	if group.State == spec.Succeeded {
		verdict = "passed"
	}
	fmt.Fprintf(w, "\nthe %s %s: %d of %d runs succeeded\n", what, verdict, group.Counts.Succeeded, group.Size)
	if group.InOrder || len(group.Runs) <= most {
		runs := reached(group)
		writeEnds(w, runs, group.Runs[len(runs):])
		return
	}
	failed := slices.DeleteFunc(slices.Clone(group.Runs), func(run spec.Run) bool { return run.State != spec.Failed })
	writeEnds(w, failed[:min(len(failed), most)], nil)
	if group.State != spec.Succeeded {
		fmt.Fprintf(w, "%d failed, %d cancelled: %s\n", group.Counts.Failed, group.Counts.Cancelled, printable(group.Reason))
	}
	fmt.Fprintf(w, "To list the runs: ringside ls --group %s\n", group.ID)
}

func writeEnds(w io.Writer, ended, notRun []spec.Run) {
	t := newTable(w)
	for _, run := range ended {
		t.row("  "+run.ID, run.State, run.Name, run.Reason)
	}
	for _, run := range notRun {
		t.row("  -", "not run", run.Name, "")
	}
	t.flush()
}
