package store

import (
	"slices"
	"strings"

	"gorm.io/gorm"

	"ringside/spec"
	"ringside/wire"
)

// carried selects a run's kept files that later attempts get.
func (r Reader) carried(runID int64) *gorm.DB {
	return r.db.Model(&artifact{}).Where(`run_id = ? AND kept IS NOT NULL AND EXISTS (SELECT 1 FROM attempts JOIN shares ON attempt_id = id
		WHERE attempts.run_id = artifacts.run_id AND number = artifacts.attempt AND shares.node = artifacts.node AND shares.kept)`, runID)
}

// HasOverlay reports whether the attempts before one have left it any files.
func (r Reader) HasOverlay(attempt *Attempt) (bool, error) {
	if attempt.Number == 1 {
		return false, nil
	}
	return exists(r.carried(attempt.RunID).Where("attempt < ?", attempt.Number))
}

// Overlay picks a version of each kept file for one of a share's work folders: the folder's own, or else the latest attempt's first.
// Its own is passed over if its node then missed an attempt in which others wrote that file.
func (r Reader) Overlay(attempt *Attempt, share *Share, folder int) ([]wire.KeptFile, error) {
	var missed []int
	err := r.db.Model(&Attempt{}).Joins("JOIN shares ON attempt_id = id").
		Where("run_id = ? AND number < ? AND place = ? AND NOT shares.kept", attempt.RunID, attempt.Number, share.Place).Pluck("number", &missed).Error
	if err != nil {
		return nil, err
	}
	rows, err := all[artifact](r.carried(attempt.RunID).Where("attempt < ?", attempt.Number).Order("path, " + versionOrder))
	if err != nil {
		return nil, err
	}
	files := []wire.KeptFile{}
	var latest artifact
	ownSeen := false
	for _, row := range rows {
		file := wire.KeptFile{Name: strings.TrimPrefix(row.Path, spec.WorkdirFolder), Ref: spec.Path(row.Ref), FileInfo: row.Kept.FileInfo}
		if row.Path != latest.Path {
			latest = row
			ownSeen = false
			files = append(files, file)
		}
		if row.Place != folder || ownSeen {
			continue
		}
		ownSeen = true
		if !slices.ContainsFunc(missed, func(number int) bool { return row.Attempt < number && number <= latest.Attempt }) {
			files[len(files)-1] = file
		}
	}
	return files, nil
}

// DropReplaced deletes a folder's own earlier versions of files that its script has since overwritten or deleted.
func (tx *Tx) DropReplaced(attempt *Attempt, folder int, names []string) error {
	for _, name := range names {
		file := &artifact{RunID: attempt.RunID, Path: oneLine(spec.WorkdirFolder + name), Kept: &Kept{}}
		dropped := tx.carried(attempt.RunID).Where("path = ? AND attempt < ? AND place = ?", file.Path, attempt.Number, folder).Delete(&artifact{})
		if dropped.Error != nil {
			return dropped.Error
		}
		if dropped.RowsAffected == 0 {
			continue
		}
		if err := tx.renameVersions(file); err != nil {
			return err
		}
	}
	return nil
}

// SetShareKept lets later attempts have the files that a share has kept.
func (tx *Tx) SetShareKept(share *Share) error { return tx.db.Model(share).Update("kept", true).Error }
