package store

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
)

const (
	// inlineReads is how many objects a backup reads at once.
	inlineReads = 16
	// inlineRows and inlineBytes bound one write to a backup.
	inlineRows  = 1024
	inlineBytes = 16 << 20
)

// CopyWithObjectsTo is [Store.CopyTo], but it also copies the objects into the target, which then needs no object store.
func (s *Store) CopyWithObjectsTo(ctx context.Context, target *Store) error {
	work := func() error {
		// The objects are read once the snapshot has ended, so a slow store keeps no transaction open.
		if err := s.CopyTo(ctx, target); err != nil {
			return err
		}
		if err := s.inlineBlobs(ctx, target); err != nil {
			return err
		}
		if err := s.inlineSegments(ctx, target); err != nil {
			return err
		}
		return target.Write(ctx, (*Tx).forgetObjectStore)
	}
	if !s.HasObjects() {
		return work()
	}
	return s.holdingObjects(ctx, work)
}

func (tx *Tx) forgetObjectStore() error {
	return tx.execAll(
		"DELETE FROM blobs WHERE folder <> '' AND ref IS NULL",
		"UPDATE blobs SET folder = '' WHERE folder <> ''",
		"DELETE FROM object_discards",
		"DELETE FROM object_stores",
	)
}

func (tx *Tx) execAll(statements ...string) error {
	for _, statement := range statements {
		if err := tx.db.Exec(statement).Error; err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) inlineBlobs(ctx context.Context, target *Store) error {
	var after int64
	for {
		rows, err := all[blob](target.reader(ctx).db.Where("id > ? AND folder <> '' AND ref IS NOT NULL", after).Order("id").Limit(inlineRows))
		if err != nil || len(rows) == 0 {
			return err
		}
		// Chunks that are written together share a commit.
		copies, copiesCtx := errgroup.WithContext(ctx)
		copies.SetLimit(inlineReads)
		for _, row := range rows {
			for number := range row.chunks() {
				copies.Go(func() error { return s.inlineChunk(copiesCtx, target, &row, number) })
			}
		}
		if err := copies.Wait(); err != nil {
			return err
		}
		after = rows[len(rows)-1].ID
	}
}

func (s *Store) inlineChunk(ctx context.Context, target *Store, row *blob, number int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	data, err := s.readChunk(ctx, row, number)
	if err != nil {
		return fmt.Errorf("copy the file %s: %w", *row.Ref, err)
	}
	return target.putChunk(ctx, &blob{ID: row.ID}, number, data)
}

// remoteSegment is a row of segments whose bytes are in an object.
type remoteSegment struct {
	RunID        int64
	Kind         int
	FirstSeq     int64
	Object       string
	ObjectOffset int64
	Size         int64
}

func (s *Store) inlineSegments(ctx context.Context, target *Store) error {
	var after remoteSegment
	for {
		rows, err := target.reader(ctx).remoteSegments(after)
		if err != nil || len(rows) == 0 {
			return err
		}
		contents, err := s.readRemoteSegments(ctx, rows)
		if err != nil {
			return err
		}
		err = target.Write(ctx, func(tx *Tx) error {
			const inline = "UPDATE segments SET data = ?, object = '', object_offset = 0 WHERE run_id = ? AND kind = ? AND first_seq = ?"
			for i, row := range rows {
				if err := tx.db.Exec(inline, bytesValue(contents[i]), row.RunID, row.Kind, row.FirstSeq).Error; err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		after = rows[len(rows)-1]
	}
}

// remoteSegments lists as many as one write should take, from after the given one.
func (r Reader) remoteSegments(after remoteSegment) ([]remoteSegment, error) {
	rows, err := all[remoteSegment](r.db.Table("segments").Select("run_id, kind, first_seq, object, object_offset, size").
		Where("(run_id, kind, first_seq) > (?, ?, ?) AND object <> ''", after.RunID, after.Kind, after.FirstSeq).
		Order("run_id, kind, first_seq").Limit(inlineRows))
	if err != nil {
		return nil, err
	}
	var size int64
	for i, row := range rows {
		size += row.Size
		if size >= inlineBytes {
			return rows[:i+1], nil
		}
	}
	return rows, nil
}

func (s *Store) readRemoteSegments(ctx context.Context, rows []remoteSegment) ([][]byte, error) {
	contents := make([][]byte, len(rows))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(inlineReads)
	for i, row := range rows {
		reads.Go(func() error {
			data, err := s.ReadObject(ctx, row.Object, row.ObjectOffset, row.Size)
			if err != nil {
				return fmt.Errorf("copy the output of run %d: %w", row.RunID, err)
			}
			contents[i] = data
			return nil
		})
	}
	return contents, reads.Wait()
}

// NeededObjectStore is the URL of the object store that has some of this database's bytes, or "" if it has them all itself.
func (r Reader) NeededObjectStore() (string, error) {
	record, err := r.objectStore()
	if errors.Is(err, ErrNotFound) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	named, err := r.namesObjects()
	if !named {
		return "", err
	}
	return record.Location, nil
}
