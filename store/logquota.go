package store

import (
	"cmp"

	"gorm.io/gorm"

	"ringside/wire"
)

// DefaultRunLogQuota is how many printed bytes of a run's log are kept, over all its ranks and attempts.
const DefaultRunLogQuota = 64 << 30

// logUsage is the columns of a run's counter that its quota needs.
type logUsage struct {
	bytes   int64
	headSeq int64 // the head ends here; 0 while it still grows
	cutSeq  int64 // the last chunk that the run's quota dropped
}

// applyLogQuotas keeps the head and the tail of each rank's log, and of the whole run's, and drops what lies between.
func (tx *Tx) applyLogQuotas(added []segment, runQuota int64) error {
	last := added[len(added)-1]
	var usage logUsage
	err := tx.db.Raw("SELECT log_bytes, log_head_seq, log_cut_seq FROM counters WHERE stream = ?", last.RunID).
		Row().Scan(&usage.bytes, &usage.headSeq, &usage.cutSeq)
	if err != nil {
		return err
	}
	for _, seg := range added {
		dropped, err := tx.trimRankLog(seg)
		if err != nil {
			return err
		}
		usage.bytes += seg.Printed - dropped
	}
	if usage.headSeq == 0 && usage.bytes >= runQuota/2 {
		usage.headSeq = last.LastSeq
	}
	if err := tx.trimRunLog(added[0], &usage, runQuota); err != nil {
		return err
	}
	return tx.db.Exec("UPDATE counters SET log_bytes = ?, log_head_seq = ?, log_cut_seq = ? WHERE stream = ?",
		usage.bytes, usage.headSeq, usage.cutSeq, last.RunID).Error
}

// trimRankLog drops the segments that a new one has pushed out of its rank's tail, and returns their printed bytes.
func (tx *Tx) trimRankLog(added segment) (int64, error) {
	tailStart := added.EndByte - wire.LogTailBytes
	if tailStart <= wire.LogHeadBytes {
		return 0, nil
	}
	middle, err := all[segment](tx.segmentIndex(added.RunID).
		Where("attempt = ? AND first_rank = ? AND end_byte > 0 AND end_byte BETWEEN ? AND ?", added.Attempt, added.FirstRank, wire.LogHeadBytes+1, tailStart))
	if err != nil {
		return 0, err
	}
	var printed int64
	for _, seg := range middle {
		if err := tx.dropSegment(seg); err != nil {
			return 0, err
		}
		printed += seg.Printed
	}
	return printed, nil
}

// trimRunLog drops the oldest segments after the head until the log fits. It keeps those from newest on.
func (tx *Tx) trimRunLog(newest segment, usage *logUsage, quota int64) error {
	for usage.bytes > quota {
		oldest, err := all[segment](tx.segmentIndex(newest.RunID).
			Where("kind = ? AND first_seq > ? AND first_seq < ?", logSegment, usage.headSeq, newest.FirstSeq).Order("first_seq").Limit(1))
		if err != nil {
			return err
		}
		if len(oldest) == 0 {
			return nil
		}
		if err := tx.dropSegment(oldest[0]); err != nil {
			return err
		}
		usage.bytes -= oldest[0].Printed
		usage.cutSeq = oldest[0].LastSeq
	}
	return nil
}

// segmentIndex selects a run's segments without their bytes.
func (r Reader) segmentIndex(runID int64) *gorm.DB {
	return r.db.Select("run_id, kind, first_seq, last_seq, printed, object").Where("run_id = ?", runID)
}

// dropSegment also discards the segment's object, unless the next segment shares it.
func (tx *Tx) dropSegment(seg segment) error {
	const at = "run_id = ? AND kind = ? AND first_seq = ?"
	if err := tx.db.Exec("DELETE FROM segments WHERE "+at, seg.RunID, seg.Kind, seg.FirstSeq).Error; err != nil {
		return err
	}
	if seg.Object == "" {
		return nil
	}
	shared, err := exists(tx.db.Table("segments").Where(at+" AND object = ?", seg.RunID, seg.Kind, seg.LastSeq+1, seg.Object))
	if err != nil || shared {
		return err
	}
	return tx.DiscardObject(seg.Object)
}

// explainGap says why bytes before a chunk are missing, in case they are. The node's own reason comes first.
func explainGap(chunk LogChunk, cutSeq int64) string {
	pastRunQuota := cutSeq > 0 && chunk.Seq > cutSeq
	pastRankQuota := chunk.FirstByte > wire.LogHeadBytes
	var quota string
	switch {
	case pastRunQuota && pastRankQuota:
		quota = wire.GapEitherQuota
	case pastRunQuota:
		quota = wire.GapRunQuota
	case pastRankQuota:
		quota = wire.GapRankQuota
	}
	return cmp.Or(chunk.Gap, quota)
}
