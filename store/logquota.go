package store

import (
	"cmp"
	"database/sql"
	"errors"

	"gorm.io/gorm"

	"ringside/wire"
)

// DefaultRunLogQuota is how many printed bytes of a run's log are kept, over all its ranks and attempts.
// Its ranks' own values get as much again, and so do the probe's values of them.
const DefaultRunLogQuota = 64 << 30

// segmentUsage is how much of a run's quota its segments of one kind use. Its migration describes the columns.
type segmentUsage struct {
	bytes   int64
	headSeq int64 // 0 while the head still grows
	cutSeq  int64 // 0 until the quota drops a segment
}

// applyQuotas keeps the head and the tail of each rank's log, and of all the run's segments of
// the added kind, and drops what lies between. It reports whether the run's quota has ever dropped any.
func (tx *Tx) applyQuotas(added []segment, runQuota int64) (bool, error) {
	last := added[len(added)-1]
	var usage segmentUsage
	err := tx.db.Raw("SELECT bytes, head_seq, cut_seq FROM segment_usage WHERE run_id = ? AND kind = ?", last.RunID, last.Kind).
		Row().Scan(&usage.bytes, &usage.headSeq, &usage.cutSeq)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return false, err
	}
	for _, seg := range added {
		dropped, err := tx.trimRankLog(seg)
		if err != nil {
			return false, err
		}
		usage.bytes += seg.Printed - dropped
	}
	if usage.headSeq == 0 && usage.bytes >= runQuota/2 {
		usage.headSeq = last.FirstSeq
	}
	if err := tx.trimRun(added[0], &usage, runQuota); err != nil {
		return false, err
	}
	err = tx.db.Exec(`INSERT INTO segment_usage (run_id, kind, bytes, head_seq, cut_seq) VALUES (?, ?, ?, ?, ?)
		ON CONFLICT (run_id, kind) DO UPDATE SET bytes = excluded.bytes, head_seq = excluded.head_seq, cut_seq = excluded.cut_seq`,
		last.RunID, last.Kind, usage.bytes, usage.headSeq, usage.cutSeq).Error
	return usage.cutSeq > 0, err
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

// trimRun drops the oldest segments after the head until the rest fit. It keeps those from newest on.
func (tx *Tx) trimRun(newest segment, usage *segmentUsage, quota int64) error {
	for usage.bytes > quota {
		oldest, err := all[segment](tx.segmentIndex(newest.RunID).
			Where("kind = ? AND first_seq > ? AND first_seq < ?", newest.Kind, usage.headSeq, newest.FirstSeq).Order("first_seq").Limit(1))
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
		usage.cutSeq = oldest[0].FirstSeq
	}
	return nil
}

// segmentIndex selects a run's segments without their bytes.
func (r Reader) segmentIndex(runID int64) *gorm.DB {
	return r.db.Select("run_id, kind, first_seq, printed, object").Where("run_id = ?", runID)
}

// dropSegment also discards the segment's object, unless the next segment shares it.
func (tx *Tx) dropSegment(seg segment) error {
	err := tx.db.Exec("DELETE FROM segments WHERE run_id = ? AND kind = ? AND first_seq = ?", seg.RunID, seg.Kind, seg.FirstSeq).Error
	if err != nil {
		return err
	}
	if seg.Object == "" {
		return nil
	}
	next, err := all[segment](tx.segmentIndex(seg.RunID).Where("kind = ? AND first_seq > ?", seg.Kind, seg.FirstSeq).Order("first_seq").Limit(1))
	if err != nil {
		return err
	}
	if len(next) > 0 && next[0].Object == seg.Object {
		return nil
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
