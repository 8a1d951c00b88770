package scheduler

import (
	"errors"
	"slices"

	"ringside/scheduler/lifecycle"
	"ringside/spec"
	"ringside/store"
)

// findConditions returns those that a stage has to wait for, and the culprit if one can never be met. groupID is the stage's own, or nil.
func findConditions(r store.Reader, user string, stage spec.Stage, groupID *int64) (unmet map[spec.Condition]bool, culprit string, err error) {
	unmet = map[spec.Condition]bool{}
	var faults spec.Invalid
	isOwn := func(c spec.Condition) bool { return c.IsGroup && groupID != nil && c.ID == *groupID }
	for _, wait := range stage.Waits {
		if wait.Singleton {
			ends, err := r.UnfinishedNamesakes(user, stage.Spec.Name)
			if err != nil {
				return nil, "", err
			}
			for _, end := range slices.DeleteFunc(ends, isOwn) {
				unmet[end] = true
			}
			continue
		}
		state, ending, err := stateOf(r, wait.Condition)
		switch {
		case errors.Is(err, store.ErrNotFound) || isOwn(wait.Condition):
			faults = append(faults, stage.Fault(wait.Field, "names %s, which does not exist or has been deleted", wait.Subject()))
		case err != nil:
			return nil, "", err
		case !state.Ended():
			unmet[wait.Condition] = true
		case !wait.Outcome.MetBy(state) && culprit == "":
			culprit = ending
		}
	}
	return unmet, culprit, faults.Err()
}

// stateOf finds the state of what a condition is about, and words its end.
func stateOf(r store.Reader, c spec.Condition) (state spec.State, ending string, err error) {
	if c.IsGroup {
		group, err := r.Group(c.ID)
		if err != nil {
			return "", "", err
		}
		return group.State, lifecycle.Ending(c, group.Name, group.State), nil
	}
	run, err := r.Run(c.ID)
	if err != nil {
		return "", "", err
	}
	return run.State, lifecycle.Ending(c, run.Name, run.State), nil
}

// findDependencies returns those that a stage has to wait for, and the culprit if one has ended badly already.
func findDependencies(r store.Reader, stage spec.Stage, stageIDs []int64) (unmet map[store.Dependency]bool, culprit string, err error) {
	unmet = map[store.Dependency]bool{}
	var faults spec.Invalid
	for _, d := range stage.After {
		if d.Run == 0 {
			unmet[store.Dependency{ID: stageIDs[d.Stage], IsStage: true}] = true
			continue
		}
		run, err := r.Run(d.Run)
		switch {
		case errors.Is(err, store.ErrNotFound):
			faults = append(faults, stage.Fault(d.Field, "names run %d, which does not exist or has been deleted", d.Run))
		case err != nil:
			return nil, "", err
		case !run.State.Ended():
			unmet[store.Dependency{ID: run.ID}] = true
		case run.State != spec.Succeeded && culprit == "":
			culprit = lifecycle.Culprit(run)
		}
	}
	return unmet, culprit, faults.Err()
}
