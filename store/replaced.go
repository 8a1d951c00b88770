package store

import (
	"slices"

	"gorm.io/gorm"

	"ringside/spec"
)

// MarkReplaced notes a folder's own earlier versions of the files that an attempt has overwritten or deleted.
func (tx *Tx) MarkReplaced(attempt *Attempt, folder int, names []string) error {
	for part := range slices.Chunk(names, batchRows) {
		paths := make([]string, len(part))
		for i, name := range part {
			paths[i] = oneLine(spec.WorkdirFolder + name)
		}
		earlier := tx.carried(attempt.RunID).Where("path IN ? AND attempt < ? AND place = ?", paths, attempt.Number, folder)
		if err := earlier.Update("replaced", true).Error; err != nil {
			return err
		}
	}
	return nil
}

func (r Reader) replaced(attempt *Attempt) *gorm.DB {
	return r.db.Model(&artifact{}).Where("run_id = ? AND replaced", attempt.RunID)
}

// SpareReplaced keeps all that an attempt has overwritten or deleted.
func (tx *Tx) SpareReplaced(attempt *Attempt) error {
	return tx.replaced(attempt).Update("replaced", false).Error
}

// SpareOverwritten keeps the last version before its own of each file that an attempt has overwritten.
func (tx *Tx) SpareOverwritten(attempt *Attempt) error {
	const next = `(SELECT MIN(later.attempt) FROM artifacts AS later WHERE later.run_id = artifacts.run_id AND later.path = artifacts.path
		AND later.attempt > artifacts.attempt AND later.place = artifacts.place AND later.kept IS NOT NULL)`
	return tx.replaced(attempt).Where(next+" = ?", attempt.Number).Update("replaced", false).Error
}

// DropReplaced deletes what an attempt has overwritten or deleted, unless that was spared.
func (tx *Tx) DropReplaced(attempt *Attempt) error {
	const othersStay = `EXISTS (SELECT 1 FROM artifacts AS other WHERE other.run_id = artifacts.run_id AND other.path = artifacts.path AND NOT other.replaced)`
	// Where the version with the bare name goes, another takes that name.
	bare, err := all[artifact](tx.replaced(attempt).Where("name = path AND " + othersStay))
	if err != nil {
		return err
	}
	if err := tx.replaced(attempt).Delete(&artifact{}).Error; err != nil {
		return err
	}
	for i := range bare {
		if err := tx.renameVersions(&bare[i]); err != nil {
			return err
		}
	}
	return nil
}
