package cli

import (
	"fmt"
	"strconv"
	"time"

	"ringside/spec"
)

func (a *app) printQueue(list spec.RunList) {
	t := newTable(a.stdout)
	t.row("ID", "NAME", "KIND", "STATE", "RANKS", "USER", "AGE", "PRIORITY", "POSITION", "START", "REASON")
	for _, run := range list.Runs {
		position := "-"
		if run.QueuePosition > 0 {
			position = strconv.Itoa(run.QueuePosition)
		}
		t.row(run.ID, run.Name, run.Kind, run.State, fmt.Sprintf("%dx%d", run.Spec.Nodes, run.Spec.RanksPerNode),
			run.User, span(time.Since(run.CreatedAt)), run.Spec.Priority, position, expectedStart(run), run.Reason)
	}
	t.flush()
	if list.Next != "" {
		fmt.Fprintln(a.stderr, "More runs are queued; raise --limit to see them.")
	}
}

func expectedStart(run spec.Run) string {
	if run.ExpectedStart == nil {
		return "-"
	}
	wait := time.Until(*run.ExpectedStart)
	if wait < time.Second {
		return "now"
	}
	return "in " + span(wait)
}
