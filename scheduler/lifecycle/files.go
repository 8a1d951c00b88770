package lifecycle

import (
	"fmt"
	"slices"
	"strings"

	"ringside/spec"
	"ringside/store"
)

// noteHeldFiles takes what some of a run's nodes now hold for it, and keeps the run's warning true.
func noteHeldFiles(run *store.Run, allocations ...store.Allocation) {
	reported := map[string]bool{}
	var fresh []spec.HeldFiles
	for _, allocation := range allocations {
		if allocation.Held == nil {
			continue
		}
		reported[allocation.Node] = true
		if allocation.Held.Files > 0 {
			held := *allocation.Held
			held.Node = allocation.Node
			fresh = append(fresh, held)
		}
	}
	if len(reported) == 0 {
		return
	}
	others := slices.DeleteFunc(run.HeldFiles, func(held spec.HeldFiles) bool { return reported[held.Node] })
	run.HeldFiles = slices.Concat(fresh, others)
	run.Warnings = slices.DeleteFunc(run.Warnings, hasCode(spec.CauseHeldOnNode))
	if len(run.HeldFiles) == 0 {
		return
	}
	first := run.HeldFiles[0]
	evidence := fmt.Sprintf("%s of %d bytes in all could not be uploaded; see %s:%s (%s)", spec.Count(first.Files, "file"), first.Bytes, first.Node, first.Path, first.Reason)
	if more := len(run.HeldFiles) - 1; more > 0 {
		evidence += fmt.Sprintf(", and %s", spec.Count(more, "more node"))
	}
	run.Warnings = append(run.Warnings, spec.Cause{Code: spec.CauseHeldOnNode, Node: first.Node, Attempt: run.Attempt, Evidence: evidence,
		Advice: "Copy them from there before you delete the run. A later attempt has them only on that node, so write large checkpoints to shared storage."})
}

// noteIgnoredPaths adds to a cause that .gitignore is why the path that it names is missing.
func noteIgnoredPaths(cause *spec.Cause, allocations []store.Allocation) {
	for _, allocation := range allocations {
		if allocation.Clues == nil || cause.Node != "" && allocation.Node != cause.Node {
			continue
		}
		for _, ignored := range allocation.Clues.Ignored {
			if strings.Contains(cause.Evidence, ignored.Named) {
				cause.Evidence += fmt.Sprintf("; the upload leaves out %s, since .gitignore has %q", ignored.Path, ignored.Pattern)
				cause.Advice = "Take it out of .gitignore, or keep it on shared storage and give its absolute path."
				return
			}
		}
	}
}
