package store

import (
	"fmt"

	"ringside/wire"
)

// StreamOffset is how far one stream of one process is stored.
type StreamOffset struct {
	AttemptID string      `gorm:"primaryKey"`
	Process   int         `gorm:"primaryKey;autoIncrement:false"`
	Stream    wire.Stream `gorm:"primaryKey"`
	NextByte  int64
	HeardAt   Time
	// Reading is the state of whatever reads results from the stream, as of NextByte.
	Reading []byte
}

// StreamOffset reads how far the stream that at lies in is stored.
func (r Reader) StreamOffset(at wire.Position) (StreamOffset, error) {
	rows, err := all[StreamOffset](r.db.Where("attempt_id = ? AND process = ? AND stream = ?", at.AttemptID, at.Process, at.Stream))
	if len(rows) == 0 {
		return StreamOffset{AttemptID: at.AttemptID, Process: at.Process, Stream: at.Stream}, err
	}
	return rows[0], err
}

// StreamOffsets lists those of an attempt's streams that have had any bytes.
func (r Reader) StreamOffsets(attemptID string) ([]StreamOffset, error) {
	return all[StreamOffset](r.db.Where("attempt_id = ?", attemptID).Order("process, stream"))
}

// AdvanceStream records that a stream has grown. It fails unless the stream ended at from.
func (tx *Tx) AdvanceStream(to StreamOffset, from int64) error {
	moved := tx.db.Exec(`INSERT INTO stream_offsets (attempt_id, process, stream, next_byte, heard_at, reading) VALUES (?, ?, ?, ?, ?, ?)
		ON CONFLICT (attempt_id, process, stream) DO UPDATE SET next_byte = excluded.next_byte, heard_at = excluded.heard_at, reading = excluded.reading
		WHERE stream_offsets.next_byte = ?`, to.AttemptID, to.Process, to.Stream, to.NextByte, tx.Now, bytesValue(to.Reading), from)
	if moved.Error == nil && moved.RowsAffected == 0 {
		return fmt.Errorf("another connection has stored the same output: %w", ErrConflict)
	}
	return moved.Error
}

// LastHeard is when any of an attempt's ranks last wrote anything, or 0.
func (r Reader) LastHeard(attemptID string, ranks int) (heard Time, err error) {
	err = r.db.Raw("SELECT COALESCE(MAX(heard_at), 0) FROM stream_offsets WHERE attempt_id = ? AND process < ? AND stream <> ?",
		attemptID, ranks, wire.StreamEnvironment).Row().Scan(&heard)
	return heard, err
}
