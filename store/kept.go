package store

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"gorm.io/gorm"

	"ringside/spec"
	"ringside/wire"
)

// heldVersion is a version of a kept file that stayed on its node. It hides the older ones from later attempts.
type heldVersion struct {
	RunID    int64  `gorm:"primaryKey;autoIncrement:false"`
	Attempt  int    `gorm:"primaryKey;autoIncrement:false"`
	Place    int    `gorm:"primaryKey;autoIncrement:false"`
	Path     string `gorm:"primaryKey"`
	Node     string
	Modified int64 // in nanoseconds
}

// passedOn is the condition that the node of a row of artifacts or held_versions finished keeping its files.
func passedOn(table string) string {
	return fmt.Sprintf(`EXISTS (SELECT 1 FROM attempts JOIN shares ON attempt_id = id
		WHERE attempts.run_id = %[1]s.run_id AND number = %[1]s.attempt AND shares.node = %[1]s.node AND shares.kept)`, table)
}

// carried selects a run's kept files that later attempts get.
func (r Reader) carried(runID int64) *gorm.DB {
	return r.db.Table("artifacts").Where("run_id = ? AND kept IS NOT NULL AND (snapshot OR "+passedOn("artifacts")+")", runID)
}

// carriedHeld selects a run's held versions that later attempts see.
func (r Reader) carriedHeld(runID int64) *gorm.DB {
	return r.db.Table("held_versions").Where("run_id = ? AND "+passedOn("held_versions"), runID)
}

// HasOverlay reports whether earlier attempts have left this one any files.
func (r Reader) HasOverlay(attempt *Attempt) (bool, error) {
	if attempt.Number == 1 {
		return false, nil
	}
	if uploaded, err := exists(r.carried(attempt.RunID).Where("attempt < ?", attempt.Number)); uploaded || err != nil {
		return uploaded, err
	}
	return exists(r.carriedHeld(attempt.RunID).Where("attempt < ?", attempt.Number))
}

// earlierVersions lists the kept files of earlier attempts, each path's latest first. One that stayed on its node has no Ref.
func (r Reader) earlierVersions(attempt *Attempt) ([]artifact, error) {
	rows, err := all[artifact](r.carried(attempt.RunID).Where("attempt < ?", attempt.Number))
	if err != nil {
		return nil, err
	}
	held, err := all[heldVersion](r.carriedHeld(attempt.RunID).Where("attempt < ?", attempt.Number))
	if err != nil {
		return nil, err
	}
	for _, version := range held {
		info := wire.FileInfo{Modified: time.Unix(0, version.Modified).UTC()}
		rows = append(rows, artifact{Path: version.Path, Attempt: version.Attempt, Place: version.Place, Kept: &Kept{FileInfo: info}})
	}
	slices.SortStableFunc(rows, func(a, b artifact) int {
		return cmp.Or(strings.Compare(a.Path, b.Path), b.Attempt-a.Attempt, a.Place-b.Place)
	})
	return rows, nil
}

// Overlay picks a version of each kept file for one of an allocation's work folders. It prefers the folder's own
// version, and otherwise takes the first of the latest attempt. It skips the folder's own version if its node
// failed to keep its files in a later attempt, up to the latest that wrote that file.
func (r Reader) Overlay(attempt *Attempt, allocation *Allocation, folder int) ([]wire.KeptFile, error) {
	var missed []int
	err := r.db.Model(&Attempt{}).Joins("JOIN shares ON attempt_id = id").
		Where("run_id = ? AND number < ? AND place = ? AND NOT shares.kept", attempt.RunID, attempt.Number, allocation.Place).Pluck("number", &missed).Error
	if err != nil {
		return nil, err
	}
	rows, err := r.earlierVersions(attempt)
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

// SaveHeldVersions records the files of an allocation's work folder that stayed on its node.
func (tx *Tx) SaveHeldVersions(attempt *Attempt, allocation *Allocation, folder int, files []wire.KeptFile) error {
	versions := make([]heldVersion, len(files))
	for i, file := range files {
		versions[i] = heldVersion{RunID: attempt.RunID, Attempt: attempt.Number, Place: folder, Path: oneLine(spec.WorkdirFolder + file.Name),
			Node: allocation.Node, Modified: file.Modified.UnixNano()}
	}
	for batch := range slices.Chunk(versions, batchRows) {
		// The worker may repeat itself.
		if err := tx.insertIfAbsent(batch); err != nil {
			return err
		}
	}
	return nil
}

// SetAllocationKept lets later attempts have the files that an allocation has kept.
func (tx *Tx) SetAllocationKept(allocation *Allocation) error {
	return tx.db.Model(allocation).Update("kept", true).Error
}

// partial selects the numbers of a run's attempts in which a node that ran ranks did not pass on its files. It starts at the attempt from.
func (r Reader) partial(runID int64, from int) *gorm.DB {
	return r.db.Model(&Attempt{}).Select("number").Where(`run_id = ? AND number >= ? AND EXISTS (SELECT 1 FROM shares JOIN processes USING (attempt_id, node)
		WHERE attempt_id = attempts.id AND NOT kept AND pid <> 0)`, runID, from)
}

// IsPartial reports whether a node that ran ranks of an attempt has not passed on its files.
func (r Reader) IsPartial(attempt *Attempt) (bool, error) {
	return exists(r.partial(attempt.RunID, attempt.Number))
}

// WithdrawPartial hides from later attempts the files of the partial ones, starting at the attempt from.
// It returns the numbers of those that had any.
func (tx *Tx) WithdrawPartial(runID int64, from int) (numbers []int, err error) {
	err = tx.carried(runID).Where("attempt IN (?)", tx.partial(runID, from)).Distinct().Order("attempt").Pluck("attempt", &numbers).Error
	if err != nil || len(numbers) == 0 {
		return nil, err
	}
	err = tx.db.Model(&artifact{}).Where("run_id = ? AND attempt IN ? AND snapshot", runID, numbers).Update("snapshot", false).Error
	if err != nil {
		return nil, err
	}
	err = tx.db.Exec("UPDATE shares SET kept = ? WHERE attempt_id IN (SELECT id FROM attempts WHERE run_id = ? AND number IN ?)", false, runID, numbers).Error
	return numbers, err
}
