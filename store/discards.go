package store

import "slices"

// discard orders a node to delete the files that it holds for a deleted run. Nothing else makes a worker
// delete them, because a server with a restored database does not know every run that still matters.
type discard struct {
	Node   string `gorm:"primaryKey"`
	RunKey string `gorm:"primaryKey"`
}

// discardHeldFiles orders a run's nodes to delete the files that they hold. That includes a lost node, which may hold some unreported.
func (tx *Tx) discardHeldFiles(run *Run) error {
	if run.Attempt == 0 || run.Imported {
		return nil
	}
	key, err := tx.RunKey(run.ID)
	if err != nil {
		return err
	}
	var nodes []string
	err = tx.db.Table("shares").Joins("JOIN attempts ON attempts.id = attempt_id JOIN nodes ON nodes.name = shares.node").
		Where("run_id = ? AND (held_bytes > 0 OR shares.state = ?)", run.ID, AllocationLost).Pluck("shares.node", &nodes).Error
	if err != nil {
		return err
	}
	for _, held := range run.HeldFiles {
		nodes = append(nodes, held.Node)
	}
	slices.Sort(nodes)
	for _, node := range slices.Compact(nodes) {
		tx.Wake(AssignmentTopic(node))
		if err := tx.insertIfAbsent(&discard{node, key}); err != nil {
			return err
		}
	}
	return nil
}

// Discards lists some of the runs whose files a node has yet to delete, by their keys.
func (r Reader) Discards(node string) (keys []string, err error) {
	err = r.db.Model(&discard{}).Where("node = ?", node).Order("run_key").Limit(batchRows).Pluck("run_key", &keys).Error
	return keys, err
}

// Discarded records that a node has deleted those runs' files.
func (tx *Tx) Discarded(node string, keys []string) error {
	tx.Wake(AssignmentTopic(node)) // there may be more
	return tx.db.Where("node = ? AND run_key IN ?", node, keys).Delete(&discard{}).Error
}
