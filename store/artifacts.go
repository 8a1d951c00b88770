package store

import (
	"gorm.io/gorm/clause"

	"ringside/spec"
)

type artifact struct {
	RunID   int64  `gorm:"primaryKey;autoIncrement:false"`
	Name    string `gorm:"primaryKey"`
	Attempt int
	Node    string
	Ref     string
	Size    int64
}

// Artifact reads one of a run's artifacts.
func (r Reader) Artifact(runID int64, name string) (*spec.Artifact, error) {
	return one[spec.Artifact](r.db.Where("run_id = ? AND name = ?", runID, oneLine(name)), "artifact %.200q of run %d", name, runID)
}

// Artifacts lists up to limit of a run's artifacts whose names come after the given one.
func (r Reader) Artifacts(runID int64, after string, limit int) ([]spec.Artifact, error) {
	return all[spec.Artifact](r.db.Where("run_id = ? AND name > ?", runID, oneLine(after)).Order("name").Limit(limit))
}

// SaveArtifact gives a stored blob a name in a run, in place of any that had it.
func (tx *Tx) SaveArtifact(runID int64, a spec.Artifact) error {
	return tx.db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&artifact{runID, oneLine(a.Name), a.Attempt, a.Node, a.Ref, a.Size}).Error
}
