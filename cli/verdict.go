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
	fmt.Fprintf(w, "%s: %s\n", headline, run.Reason)
	t := newTable(w)
	writeCause(t, run.Cause, run.Spec.Launch)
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
func writeCause(t table, cause *spec.Cause, launch string) {
	if cause == nil {
		return
	}
	t.field("cause", cause.Code)
	rank := cause.WorldRank
	if rank == nil && launch != spec.LaunchPerNode && launch != spec.LaunchLeader {
		rank = cause.Rank // A cause that an older server stored has no world rank.
	}
	if rank != nil {
		t.field("rank", *rank)
	}
	if cause.Rank != nil && (rank == nil || *rank != *cause.Rank) {
		t.field("process", *cause.Rank)
	}
	if cause.WorldRank != nil && (cause.Rank == nil || *cause.Rank != *cause.WorldRank) {
		t.field("world rank", *cause.WorldRank)
	}
	t.field("node", cause.Node)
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
