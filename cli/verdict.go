package cli

import (
	"fmt"
	"io"

	"ringside/spec"
	"ringside/verdict"
)

// writeVerdict gives the answer first, and the evidence below it.
func writeVerdict(w io.Writer, run spec.Run) {
	headline := fmt.Sprintf("run %s is %s", run.ID, run.State)
	if run.State.Ended() {
		headline = fmt.Sprintf("run %s %s", run.ID, run.State)
		if run.StartedAt != nil {
			headline += " after " + duration(run)
		}
	}
	fmt.Fprintf(w, "%s: %s\n", headline, printable(run.Reason))
	t := newTable(w)
	writeCause(t, run.Cause)
	writeWarnings(t, run.Warnings)
	for _, check := range run.Checks {
		result := "FAILED"
		if check.Skipped {
			result = "n/a"
		} else if check.Passed {
			result = "passed"
		}
		t.field(result, check.Name+": "+check.Detail)
	}
	t.flush()
}

// writeCause names the world rank, and the process only where that is another number.
func writeCause(t table, cause *spec.Cause) {
	if cause == nil {
		return
	}
	t.field("cause", cause.Code)
	if cause.WorldRank != nil {
		t.field("rank", *cause.WorldRank)
	}
	if cause.Rank != nil && (cause.WorldRank == nil || *cause.WorldRank != *cause.Rank) {
		t.field("process", *cause.Rank)
	}
	t.field("node", cause.Node)
	if origin := cause.Origin(); origin != spec.OriginNone {
		t.field("points at", "the "+string(origin))
	}
	if cause.Step != nil {
		t.field("step", *cause.Step)
	}
	if cause.Line != 0 {
		t.field("line", cause.Line)
	}
	t.field("tensor", cause.Tensor)
	t.field("advice", cause.Advice)
}

func writeWarnings(t table, warnings []spec.Cause) {
	for _, warning := range warnings {
		t.field("WARNING", verdict.Summarise(&warning))
		t.field("", warning.Advice)
	}
}
