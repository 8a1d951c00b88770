package lifecycle

import (
	"cmp"
	"fmt"

	"ringside/spec"
	"ringside/store"
)

// Culprit words the end of a run that did not succeed, as in "run 7 (prepare) failed".
func Culprit(run *store.Run) string {
	return Ending(spec.Condition{ID: run.ID}, run.Name, run.State)
}

// NotStarted is the reason of a run that depends on a culprit.
func NotStarted(culprit string) string { return "not started, since " + culprit }

// CancelGatedRuns ends many gated runs of a stage that is cancelled, with no frame in the cluster's stream and no event.
func CancelGatedRuns(tx *store.Tx, stage *store.Stage, runs []*store.Run) error {
	if len(runs) == 0 {
		return nil
	}
	if err := tx.CancelGatedRuns(runs, stage.CancelReason); err != nil {
		return err
	}
	return passOnEnd(tx, runs, len(runs))
}

// passOnEnd tells those who wait for runs that have just ended: their dependents, their stage and their group.
// The runs are of one stage, or of none, and ended alike. wereGated is how many were never admitted.
func passOnEnd(tx *store.Tx, runs []*store.Run, wereGated int) error {
	first := runs[0]
	if first.StageID == nil {
		return resolveAwaited(tx, runs, "")
	}
	stage, err := tx.Stage(*first.StageID)
	if err != nil {
		return err
	}
	if err := resolveAwaited(tx, runs, stage.Culprit); err != nil {
		return err
	}
	if err := tx.CountInStage(stage, wereGated, len(runs)); err != nil {
		return err
	}
	if stage.GroupID == nil {
		return nil
	}
	group, err := tx.Group(*stage.GroupID)
	if err != nil {
		return err
	}
	culprit := cmp.Or(stage.Culprit, Culprit(first))
	if err := resolveStage(tx, stage, first.State, culprit, group.InOrder); err != nil {
		return err
	}
	return countInGroup(tx, group, first.State, len(runs), culprit)
}

// resolveAwaited is for the stages that name runs by their ids. A culprit that kept the runs from starting is passed on.
func resolveAwaited(tx *store.Tx, runs []*store.Run, culprit string) error {
	for _, run := range runs {
		if !run.Awaited {
			continue
		}
		dependency := store.Dependency{ID: run.ID}
		if err := resolve(tx, dependency, run.State == spec.Succeeded, cmp.Or(culprit, Culprit(run))); err != nil {
			return err
		}
		if err := resolveConditions(tx, run.ID, false, run.Name, run.State); err != nil {
			return err
		}
	}
	return nil
}

// resolveStage is for the stages that wait for one, of which a run has just ended. In a suite that goes in order, a failure stops nothing.
func resolveStage(tx *store.Tx, stage *store.Stage, ended spec.State, culprit string, inOrder bool) error {
	passes := ended == spec.Succeeded || (inOrder && ended == spec.Failed)
	if passes && stage.Unfinished > 0 {
		return nil
	}
	return resolve(tx, store.Dependency{ID: stage.ID, IsStage: true}, passes, culprit)
}

func resolve(tx *store.Tx, dependency store.Dependency, met bool, culprit string) error {
	if met {
		return tx.MeetDependency(dependency)
	}
	return tx.FailDependency(dependency, culprit, NotStarted(culprit))
}

// countInGroup adds runs that have ended to their group's counts. The last one ends the group.
func countInGroup(tx *store.Tx, group *store.Group, ended spec.State, runs int, culprit string) error {
	switch ended {
	case spec.Succeeded:
		group.Succeeded += runs
	case spec.Failed:
		if group.Failed == 0 {
			group.Culprit = culprit
		}
		group.Failed += runs
	default:
		group.Culprit = cmp.Or(group.Culprit, culprit)
		group.Cancelled += runs
	}
	if group.Unfinished() > 0 {
		return tx.SaveGroup(group)
	}
	group.State = verdictOf(group)
	group.EndedAt = &tx.Now
	if err := tx.SaveGroup(group); err != nil {
		return err
	}
	if err := tx.PublishGroup(group); err != nil {
		return err
	}
	if err := resolveConditions(tx, group.ID, true, group.Name, group.State); err != nil {
		return err
	}
	return announceGroupEnd(tx, group)
}

func verdictOf(group *store.Group) spec.State {
	switch {
	case group.Succeeded == group.Size:
		return spec.Succeeded
	case group.Failed > 0 && group.CancelReason == "":
		return spec.Failed
	}
	return spec.Cancelled
}

func announceGroupEnd(tx *store.Tx, group *store.Group) error {
	described, err := tx.DescribeGroup(group)
	if err != nil {
		return err
	}
	text := fmt.Sprintf("group %d (%s) %s: %s", group.ID, group.Name, group.State, described.Reason)
	return tx.Announce(spec.Event{Type: spec.EventGroupEnded, Text: text, Group: &described})
}
