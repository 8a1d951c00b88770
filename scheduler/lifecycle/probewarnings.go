package lifecycle

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
	"ringside/wire"
)

// fromProbe marks a verdict on the summaries of a run's current attempt. It passes nil through.
func fromProbe(cause *spec.Cause, run *store.Run) *spec.Cause {
	if cause != nil {
		cause.Probe = true
		cause.Attempt = run.Attempt
	}
	return cause
}

// probeOff names the first part of the probe that has turned itself off, if any has.
func probeOff(summaries store.Summaries, run *store.Run) *spec.Cause {
	i := slices.IndexFunc(summaries, func(node store.Summary) bool { return len(node.Summary.Off) > 0 })
	if i < 0 {
		return nil
	}
	off := summaries[i].Summary.Off
	part := slices.Sorted(maps.Keys(off))[0]
	evidence := fmt.Sprintf("the probe's part %.40q turned itself off: %.300s", part, off[part])
	if part == wire.WholeProbe {
		evidence = fmt.Sprintf("a PyTorch process runs without the probe: %.300s", off[part])
	} else if len(off) > 1 {
		evidence += "; so did " + spec.Count(len(off)-1, "other part")
	}
	return fromProbe(&spec.Cause{
		Code:     spec.CauseProbeOff,
		Node:     summaries[i].Name,
		Evidence: evidence,
		Advice:   "Training is not affected, but what that part measures is missing. To run without the probe, set probe: false.",
	}, run)
}

// newWarnings picks the verdicts that would change the run's warnings. Any of them may be nil.
func newWarnings(run *store.Run, verdicts ...*spec.Cause) []spec.Cause {
	var fresh []spec.Cause
	for _, found := range verdicts {
		if found == nil {
			continue
		}
		i := slices.IndexFunc(run.Warnings, hasCode(found.Code))
		if i < 0 || supersedes(found, &run.Warnings[i]) || isNewStraggler(run, found) {
			fresh = append(fresh, *found)
		}
	}
	return fresh
}

// supersedes reports whether a verdict of the probe takes the place of a warning with its code.
func supersedes(found, standing *spec.Cause) bool {
	switch found.Code {
	case spec.CauseProbeOff:
		return false
	case spec.CauseNonfiniteGradient: // The run's first NaN stands, by the best evidence of it.
		corrects := !standing.Probe || !standing.SameCulprit(found) || !reflect.DeepEqual(standing.Step, found.Step)
		return standing.Attempt == found.Attempt && corrects
	}
	return !standing.SameCulprit(found) || standing.Attempt != found.Attempt
}

// putWarnings adds verdicts of the probe to the run, each in the place of any warning of its kind. The caller saves the run.
func (w *attemptWrite) putWarnings(warnings []spec.Cause) error {
	for _, warning := range warnings {
		if err := w.noteStraggler(&warning); err != nil {
			return err
		}
		i := slices.IndexFunc(w.run.Warnings, func(old spec.Cause) bool { return old.Code == warning.Code || old.Hangs() && warning.Hangs() })
		if i >= 0 {
			w.run.Warnings[i] = warning
		} else {
			w.run.Warnings = append(w.run.Warnings, warning)
		}
		verdict.ClearEchoes(w.run.Warnings)
		if err := w.announceStraggler(&warning); err != nil {
			return err
		}
		if i >= 0 || !warning.Nonfinite() {
			continue
		}
		if err := w.announceNonfinite(&warning); err != nil {
			return err
		}
	}
	return nil
}

// leaveNameToProbe takes the name out of a warning of a NaN loss, if probes check the gradients of several ranks.
// The rank that prints a loss is seldom the one on which the NaN arose, and the probes' verdict is a moment away.
func (w *attemptWrite) leaveNameToProbe(warning *spec.Cause) error {
	if warning.Code != spec.CauseNonfiniteLoss || warning.Rank == nil {
		return nil
	}
	summary, err := w.tx.AnySummary(w.attempt.ID) // Reading all would hold the writer's lock for too long.
	if err != nil {
		return err
	}
	isChecked := func(r wire.RankReport) bool { return r.WorldSize > 1 && r.CheckedStep > 0 }
	if slices.ContainsFunc(summary.Ranks, isChecked) {
		verdict.NameNobody(warning)
	}
	return nil
}

func withdrawHang(run *store.Run) {
	run.Warnings = slices.DeleteFunc(run.Warnings, func(w spec.Cause) bool { return w.Hangs() })
}

// settleHang keeps a standing hang as evidence only for a run that was cut short, and whose cause does not tell of it.
func settleHang(run *store.Run, attempt *store.Attempt) {
	cause := attempt.Cause
	ranksEndedWell := attempt.Outcome == spec.Succeeded || cause != nil && cause.Code == spec.CauseCheckFailed
	told := cause != nil && cause.Probe && !cause.Nonfinite()
	if !run.State.Ended() || ranksEndedWell || told {
		withdrawHang(run)
	}
}
