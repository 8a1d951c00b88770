package store

import (
	"unicode"

	"gorm.io/gorm"

	"ringside/spec"
	"ringside/wire"
)

// StagedFile is a file of a checkpoint that is not published yet.
type StagedFile struct {
	AttemptID string `gorm:"primaryKey"`
	Step      int64  `gorm:"primaryKey;autoIncrement:false"`
	Name      string `gorm:"primaryKey"`
	Ref       string
	Size      int64
}

// StageFile adds a file to a step's checkpoint.
func (tx *Tx) StageFile(file StagedFile) error {
	return tx.upsert(&file)
}

// StagedFiles lists the files of an attempt's checkpoints from a step on.
func (r Reader) StagedFiles(attemptID string, from int64) ([]StagedFile, error) {
	return all[StagedFile](r.db.Where("attempt_id = ? AND step >= ?", attemptID, from))
}

func checkpointOf(db *gorm.DB, runID int64) *gorm.DB {
	return db.Model(&artifact{}).Where("run_id = ? AND name > ? AND name < ?", runID, wire.CheckpointFolder, wire.CheckpointFolder+string(unicode.MaxRune))
}

// Checkpoint lists the artifacts that are a run's checkpoint.
func (r Reader) Checkpoint(runID int64) ([]spec.Artifact, error) {
	return describeArtifacts(checkpointOf(r.db, runID).Order("name"))
}

// PublishCheckpoint makes the files of a step the run's checkpoint, and gives up the
// space of earlier ones. The files stay staged, so that it can be repeated.
func (tx *Tx) PublishCheckpoint(attempt *Attempt, step int64, files []StagedFile) error {
	var old []string
	if err := checkpointOf(tx.db, attempt.RunID).Pluck("ref", &old).Error; err != nil {
		return err
	}
	if err := checkpointOf(tx.db, attempt.RunID).Delete(&artifact{}).Error; err != nil {
		return err
	}
	err := tx.db.Where("attempt_id IN (SELECT id FROM attempts WHERE run_id = ?) AND (attempt_id <> ? OR step < ?)", attempt.RunID, attempt.ID, step).
		Delete(&StagedFile{}).Error
	if err != nil {
		return err
	}
	rows := make([]artifact, len(files))
	for i, file := range files {
		rows[i] = artifact{RunID: attempt.RunID, Name: wire.CheckpointFolder + file.Name, Path: wire.CheckpointFolder + file.Name, Attempt: attempt.Number, Ref: file.Ref, Size: file.Size}
	}
	if err := insert(tx, rows); err != nil {
		return err
	}
	return tx.discardUnused(old)
}
