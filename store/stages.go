package store

import (
	"gorm.io/gorm"

	"ringside/spec"
)

// StageTopic is woken when a stage has runs to store or to cancel.
const StageTopic Topic = "stages"

// Stage is the runs of one spec in a group, or one run with after. It is kept until they have all ended.
// Its runs are gated at first: they are queued, but the scheduler does not see them until it admits them.
type Stage struct {
	// ID is that of its first run. The others follow it.
	ID       int64 `gorm:"primaryKey;autoIncrement:false"`
	GroupID  *int64
	UserName string
	Size     int
	// Unstored counts the last runs, which are still to be made from Template.
	Unstored    int
	Gated       int // with those that are not stored
	Unfinished  int
	MaxParallel int  // 0 for no limit
	Unmet       int  // how many dependencies it still has
	ReadyAt     Time // when the latest of them was met
	GateReason  string
	Held        bool // whether its user holds its runs from the start
	// Culprit names the run for which a dependency can never be met, as in "run 7 (prepare) failed".
	Culprit string
	// CancelReason is empty unless its runs are cancelled.
	CancelReason string
	Forced       bool
	// CancelFrom is the first run that a cancel has yet to reach, or 0.
	CancelFrom int64
	Template   *spec.Spec `gorm:"serializer:json"`
}

// End is the id after that of its last run.
func (s *Stage) End() int64 { return s.ID + int64(s.Size) }

// Dependency is what a stage can wait for: one run, or all those of a stage.
type Dependency struct {
	ID      int64
	IsStage bool
}

// Stage reads one stage, without its template.
func (r Reader) Stage(id int64) (*Stage, error) {
	return one[Stage](r.db.Omit("template").Where("id = ?", id), "stage %d", id)
}

// OpenStage is what the scheduler needs to know of a stage whose dependencies are met, or that is being cancelled.
type OpenStage struct {
	ID          int64
	UserName    string
	Gated       int
	MaxParallel int
	Cancelled   bool
}

// OpenStages lists, oldest first, the stages that have runs to admit, that limit their runs, or that are being cancelled.
func (r Reader) OpenStages() ([]OpenStage, error) {
	var stages []OpenStage
	var s OpenStage
	query := r.db.Raw(`SELECT id, user_name, gated, max_parallel, cancel_reason <> '' FROM stages
		WHERE unmet = 0 AND (gated > 0 OR max_parallel > 0) OR cancel_from > 0 ORDER BY id`)
	err := each(query, []any{&s.ID, &s.UserName, &s.Gated, &s.MaxParallel, &s.Cancelled}, func() error {
		stages = append(stages, s)
		return nil
	})
	return stages, err
}

// UnsettledStage is the first stage, from an id on, that has runs to store or to cancel. With a group it is one of that group's.
func (r Reader) UnsettledStage(groupID *int64, from int64) (*Stage, error) {
	return one[Stage](r.unsettledStages(groupID).Where("id >= ?", from).Order("id"), "an unsettled stage")
}

// HasUnsettledStage reports whether UnsettledStage would find any.
func (r Reader) HasUnsettledStage(groupID *int64) (bool, error) {
	return exists(r.unsettledStages(groupID))
}

func (r Reader) unsettledStages(groupID *int64) *gorm.DB {
	query := r.db.Model(&Stage{}).Where("(unstored > 0 OR cancel_from > 0)")
	if groupID != nil {
		query = query.Where("group_id = ?", *groupID)
	}
	return query
}

// AddStage stores a new stage with what it waits for, and sets Unmet.
func (tx *Tx) AddStage(s *Stage, dependencies map[Dependency]bool) error {
	s.Unmet = len(dependencies)
	s.GateReason = oneLine(s.GateReason)
	if err := tx.db.Create(s).Error; err != nil {
		return err
	}
	var rows [][]any
	for d := range dependencies {
		rows = append(rows, []any{d.ID, d.IsStage, s.ID})
		if d.IsStage {
			continue
		}
		if err := tx.db.Exec("UPDATE runs SET awaited = TRUE WHERE id = ?", d.ID).Error; err != nil {
			return err
		}
	}
	if _, err := tx.insertRows("dependencies (on_id, on_stage, stage_id)", rows, ""); err != nil {
		return err
	}
	tx.Wake(StageTopic)
	_, err := tx.insertRows("stage_inputs (stage_id, ref)", inputRows(s.ID, s.Template), "ON CONFLICT DO NOTHING")
	return err
}

// CountInStage takes runs off a stage's counts of those that are gated and unfinished. A stage with none unfinished is deleted.
func (tx *Tx) CountInStage(s *Stage, ungated, ended int) error {
	s.Gated -= ungated
	s.Unfinished -= ended
	if s.Unfinished == 0 {
		return tx.db.Exec("DELETE FROM stages WHERE id = ?", s.ID).Error
	}
	return tx.db.Exec("UPDATE stages SET gated = gated - ?, unfinished = unfinished - ? WHERE id = ?", ungated, ended, s.ID).Error
}

// SetCancelFrom records how far a stage's cancel has come.
func (tx *Tx) SetCancelFrom(stageID, runID int64) error {
	return tx.db.Exec("UPDATE stages SET cancel_from = ? WHERE id = ?", runID, stageID).Error
}

// CancelStages begins to cancel the runs of a group, or begins again. A stage's first reason stands, and so does force.
func (tx *Tx) CancelStages(groupID int64, reason string, force bool) error {
	tx.Wake(StageTopic)
	tx.Wake(QueueTopic)
	return tx.db.Exec(`UPDATE stages SET cancel_from = id, forced = forced OR ?,
		cancel_reason = CASE cancel_reason WHEN '' THEN ? ELSE cancel_reason END WHERE group_id = ?`, force, oneLine(reason), groupID).Error
}

const dependents = "id IN (SELECT stage_id FROM dependencies WHERE on_id = ? AND on_stage = ?)"

// MeetDependency tells the stages that wait for a dependency that it is met.
func (tx *Tx) MeetDependency(d Dependency) error {
	tx.Wake(QueueTopic)
	if err := tx.db.Exec("UPDATE stages SET unmet = unmet - 1, ready_at = ? WHERE "+dependents, tx.Now, d.ID, d.IsStage).Error; err != nil {
		return err
	}
	return tx.deleteDependency(d)
}

// FailDependency begins to cancel the stages that wait for a dependency.
func (tx *Tx) FailDependency(d Dependency, culprit, reason string) error {
	updated := tx.db.Exec("UPDATE stages SET culprit = ?, cancel_reason = ?, cancel_from = id WHERE cancel_reason = '' AND "+dependents,
		culprit, reason, d.ID, d.IsStage)
	if updated.Error != nil {
		return updated.Error
	}
	if updated.RowsAffected > 0 {
		tx.Wake(StageTopic)
	}
	return tx.deleteDependency(d)
}

func (tx *Tx) deleteDependency(d Dependency) error {
	return tx.db.Exec("DELETE FROM dependencies WHERE on_id = ? AND on_stage = ?", d.ID, d.IsStage).Error
}
