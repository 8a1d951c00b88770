package store

import (
	"fmt"
	"slices"

	"gorm.io/gorm"

	"ringside/spec"
	"ringside/wire"
)

// snapshot lists the finished files that a node last sent of an attempt under way.
// It becomes artifacts only if the attempt ends without the node's last files.
type snapshot struct {
	AttemptID string              `gorm:"primaryKey"`
	Node      string              `gorm:"primaryKey"`
	Files     []wire.SnapshotFile `gorm:"serializer:json"`
}

// snapshotBlob keeps a blob for a node's snapshot. Round is nil once the snapshot names it.
type snapshotBlob struct {
	AttemptID string `gorm:"primaryKey"`
	Node      string `gorm:"primaryKey"`
	Ref       string `gorm:"primaryKey"`
	Size      int64
	Round     *int64
}

func (r Reader) snapshotBlobs(attemptID, node string) *gorm.DB {
	return r.db.Model(&snapshotBlob{}).Where("attempt_id = ? AND node = ?", attemptID, node)
}

// SnapshotBlob describes a blob that an allocation has sent for a snapshot.
func (r Reader) SnapshotBlob(allocation *Allocation, ref spec.Path) (spec.Blob, error) {
	row, err := one[snapshotBlob](r.snapshotBlobs(allocation.AttemptID, allocation.Node).Where("ref = ?", oneLine(string(ref))), "the snapshot's blob %.80q", ref)
	if err != nil {
		return spec.Blob{}, err
	}
	return spec.Blob{Ref: row.Ref, Size: row.Size}, nil
}

// snapshotSizes has the size of each blob that a node has sent for its snapshots.
func (r Reader) snapshotSizes(attemptID, node string) (map[string]int64, error) {
	rows, err := all[snapshotBlob](r.snapshotBlobs(attemptID, node))
	if err != nil {
		return nil, err
	}
	sizes := make(map[string]int64, len(rows))
	for _, row := range rows {
		sizes[row.Ref] = row.Size
	}
	return sizes, nil
}

// StageBlob keeps a blob for an allocation's next snapshot. It lets go of those from earlier rounds that led to none.
func (tx *Tx) StageBlob(allocation *Allocation, round int64, staged spec.Blob) error {
	if err := tx.snapshotBlobs(allocation.AttemptID, allocation.Node).Where("round < ?", round).Delete(&snapshotBlob{}).Error; err != nil {
		return err
	}
	row := snapshotBlob{AttemptID: allocation.AttemptID, Node: allocation.Node, Ref: staged.Ref, Size: staged.Size, Round: &round}
	return tx.insertIfAbsent(&row)
}

// SaveSnapshot replaces an allocation's snapshot, and lets go of the blobs that the new one does not name.
func (tx *Tx) SaveSnapshot(allocation *Allocation, files []wire.SnapshotFile) error {
	blobs := func() *gorm.DB { return tx.snapshotBlobs(allocation.AttemptID, allocation.Node) }
	sizes, err := tx.snapshotSizes(allocation.AttemptID, allocation.Node)
	if err != nil {
		return err
	}
	named := map[string]bool{}
	for _, file := range files {
		if _, sent := sizes[string(file.Ref)]; !sent {
			return fmt.Errorf("the server lacks the bytes of %.200q: %w", file.Name, ErrConflict)
		}
		named[string(file.Ref)] = true
	}
	var unnamed []string
	for ref := range sizes {
		if !named[ref] {
			unnamed = append(unnamed, ref)
		}
	}
	for part := range slices.Chunk(unnamed, batchRows) {
		if err := blobs().Where("ref IN ?", part).Delete(&snapshotBlob{}).Error; err != nil {
			return err
		}
	}
	if err := blobs().Where("round IS NOT NULL").Update("round", nil).Error; err != nil {
		return err
	}
	row := snapshot{AttemptID: allocation.AttemptID, Node: allocation.Node, Files: files}
	return tx.upsert(&row)
}

// SettleSnapshots is for an attempt that ends. It makes artifacts of the snapshots of the nodes that
// did not pass on their files, and deletes all of its snapshots.
func (tx *Tx) SettleSnapshots(attempt *Attempt, perRank bool) error {
	needed, err := all[snapshot](tx.db.Where("attempt_id = ? AND node IN (SELECT node FROM shares WHERE attempt_id = ? AND NOT kept)", attempt.ID, attempt.ID))
	if err != nil {
		return err
	}
	for _, last := range needed {
		if err := tx.passOnSnapshot(attempt, last, perRank); err != nil {
			return err
		}
	}
	if err := tx.db.Where("attempt_id = ?", attempt.ID).Delete(&snapshot{}).Error; err != nil {
		return err
	}
	return tx.db.Where("attempt_id = ?", attempt.ID).Delete(&snapshotBlob{}).Error
}

func (tx *Tx) passOnSnapshot(attempt *Attempt, last snapshot, perRank bool) error {
	sizes, err := tx.snapshotSizes(last.AttemptID, last.Node)
	if err != nil {
		return err
	}
	rows := make([]artifact, len(last.Files))
	for i, file := range last.Files {
		rows[i] = artifact{RunID: attempt.RunID, Path: oneLine(spec.WorkdirFolder + file.Name), Attempt: attempt.Number, Node: last.Node, Place: file.Folder,
			Ref: string(file.Ref), Size: sizes[string(file.Ref)], Kept: &Kept{FileInfo: file.FileInfo, PerRank: perRank}, Snapshot: true}
	}
	return tx.saveVersions(attempt.RunID, rows)
}

// DropSnapshot deletes the artifacts that came from the snapshot of a lost node, once it has sent its last files after all.
// The attempt must have ended, and be its run's latest.
func (tx *Tx) DropSnapshot(attempt *Attempt, node string) error {
	rows := tx.db.Model(&artifact{}).Where("run_id = ? AND attempt = ? AND node = ? AND snapshot", attempt.RunID, attempt.Number, node)
	if err := rows.Update("replaced", true).Error; err != nil {
		return err
	}
	return tx.DropReplaced(attempt)
}
