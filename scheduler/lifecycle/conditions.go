package lifecycle

import (
	"fmt"

	"ringside/spec"
	"ringside/store"
)

// Ending words the end of what a condition is about, as in "group 3 (sweep) failed".
func Ending(c spec.Condition, name string, ended spec.State) string {
	if ended == spec.Cancelled {
		return fmt.Sprintf("%s (%s) was cancelled", c.Subject(), name)
	}
	return fmt.Sprintf("%s (%s) %s", c.Subject(), name, ended)
}

// resolveConditions is for the stages that wait for the end of a run or a group.
func resolveConditions(tx *store.Tx, id int64, isGroup bool, name string, ended spec.State) error {
	conditions, err := tx.ConditionsOn(id, isGroup)
	if err != nil {
		return err
	}
	for _, c := range conditions {
		if err := resolveCondition(tx, c, name, ended); err != nil {
			return err
		}
	}
	return nil
}

func resolveCondition(tx *store.Tx, c spec.Condition, name string, ended spec.State) error {
	if c.Outcome.MetBy(ended) {
		return tx.MeetCondition(c)
	}
	culprit := Ending(c, name, ended)
	return tx.FailCondition(c, culprit, NotStarted(culprit))
}
