package store

import (
	"ringside/spec"
)

// AddConditions makes a stage that has just been added wait for more, and counts those in Unmet.
func (tx *Tx) AddConditions(s *Stage, conditions map[spec.Condition]bool) error {
	if len(conditions) == 0 {
		return nil
	}
	var rows [][]any
	for c := range conditions {
		rows = append(rows, []any{c.ID, c.IsGroup, string(c.Outcome), s.ID})
		if c.IsGroup {
			continue
		}
		if err := tx.db.Exec("UPDATE runs SET awaited = TRUE WHERE id = ? AND NOT awaited", c.ID).Error; err != nil {
			return err
		}
	}
	if _, err := tx.insertRows("conditions (on_id, on_group, outcome, stage_id)", rows, ""); err != nil {
		return err
	}
	s.Unmet += len(conditions)
	return tx.db.Exec("UPDATE stages SET unmet = ? WHERE id = ?", s.Unmet, s.ID).Error
}

// ConditionsOn lists the conditions that stages have on a run or a group.
func (r Reader) ConditionsOn(id int64, isGroup bool) (conditions []spec.Condition, err error) {
	var outcome string
	query := r.db.Raw("SELECT DISTINCT outcome FROM conditions WHERE on_id = ? AND on_group = ?", id, isGroup)
	err = each(query, []any{&outcome}, func() error {
		conditions = append(conditions, spec.Condition{Outcome: spec.Outcome(outcome), IsGroup: isGroup, ID: id})
		return nil
	})
	return conditions, err
}

const (
	isCondition = "on_id = ? AND on_group = ? AND outcome = ?"
	conditioned = "id IN (SELECT stage_id FROM conditions WHERE " + isCondition + ")"
)

// MeetCondition tells the stages that wait for a condition that it is met.
func (tx *Tx) MeetCondition(c spec.Condition) error {
	tx.Wake(QueueTopic)
	if err := tx.db.Exec("UPDATE stages SET unmet = unmet - 1, ready_at = ? WHERE "+conditioned, tx.Now, c.ID, c.IsGroup, string(c.Outcome)).Error; err != nil {
		return err
	}
	return tx.deleteCondition(c)
}

// FailCondition begins to cancel the stages that wait for a condition.
func (tx *Tx) FailCondition(c spec.Condition, culprit, reason string) error {
	tx.Wake(StageTopic)
	err := tx.db.Exec("UPDATE stages SET culprit = ?, cancel_reason = ?, cancel_from = id WHERE cancel_reason = '' AND "+conditioned,
		culprit, reason, c.ID, c.IsGroup, string(c.Outcome)).Error
	if err != nil {
		return err
	}
	return tx.deleteCondition(c)
}

func (tx *Tx) deleteCondition(c spec.Condition) error {
	return tx.db.Exec("DELETE FROM conditions WHERE "+isCondition, c.ID, c.IsGroup, string(c.Outcome)).Error
}

// UnfinishedNamesakes lists the end of each of a user's groups, and runs outside groups, that have a name and have not ended.
func (r Reader) UnfinishedNamesakes(user, name string) (ends []spec.Condition, err error) {
	end := spec.Condition{Outcome: spec.OutcomeEnded}
	query := r.db.Raw(`SELECT id, FALSE FROM runs WHERE state IN ? AND user_name = ? AND name = ? AND group_id IS NULL
		UNION ALL SELECT id, TRUE FROM run_groups WHERE id IN (SELECT group_id FROM stages) AND user_name = ? AND name = ?`,
		unfinishedStates, user, name, user, name)
	err = each(query, []any{&end.ID, &end.IsGroup}, func() error {
		ends = append(ends, end)
		return nil
	})
	return ends, err
}
