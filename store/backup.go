package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm"
)

// tables has every table that outlasts a server, each after those that it refers to.
var tables = []string{
	"tokens", "sessions", "nodes", "runs", "attempts", "shares", "slots", "processes", "environments", "stream_offsets", "rendezvous", "facts",
	"counters", "frames", "published_runs", "log_chunks", "series", "series_blocks", "sweeps", "sweep_rows", "blobs", "blob_chunks", "artifacts",
	"run_inputs", "staged_files", "secrets", "quotas", "audit", "events", "samples", "node_events", "discards", "held_versions",
	"object_stores", "object_discards",
	"segments", "output_progress",
}

// numbered has the tables whose ids the database draws.
var numbered = []string{"facts", "tokens", "runs", "series", "series_blocks", "blobs", "audit", "events", "node_events"}

// CopyTo fills an empty database, of either engine, with this one as it is at one moment. Writes go on meanwhile.
func (s *Store) CopyTo(ctx context.Context, target *Store) (err error) {
	if !target.Shared() {
		// The write-ahead log would hold a second copy of everything until the commit.
		if err := target.engine.write.Exec("PRAGMA journal_mode = DELETE").Error; err != nil {
			return err
		}
		defer func() { err = errors.Join(err, target.engine.write.Exec("PRAGMA journal_mode = WAL").Error) }()
	}
	return s.View(ctx, func(r Reader) error {
		return target.engine.write.WithContext(ctx).Transaction(func(db *gorm.DB) error {
			if used, err := exists(db.Table("tokens")); err != nil || used {
				return cmp.Or(err, errors.New("the database is not empty; restore into a new --data folder, or a new PostgreSQL database"))
			}
			if err := db.Exec("DELETE FROM counters").Error; err != nil {
				return err
			}
			for _, table := range tables {
				if err := copyTable(r.db, db, table); err != nil {
					return fmt.Errorf("copy %s: %w", table, err)
				}
				if target.engine.postgres != nil && slices.Contains(numbered, table) {
					if err := db.Exec("SELECT setval(pg_get_serial_sequence(?, 'id'), MAX(id)) FROM "+table, table).Error; err != nil {
						return err
					}
				}
			}
			return db.Exec("UPDATE nodes SET connected = ?, server = ''", false).Error
		})
	})
}

func copyTable(from, to *gorm.DB, table string) error {
	rows, err := from.Raw("SELECT * FROM " + table).Rows()
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	names, marks := make([]string, len(columns)), make([]string, len(columns))
	values, targets := make([]any, len(columns)), make([]any, len(columns))
	for i, column := range columns {
		names[i], marks[i], targets[i] = column.Name(), fmt.Sprint("$", i+1), &values[i]
	}
	ctx := to.Statement.Context
	add, err := to.Statement.ConnPool.PrepareContext(ctx, fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", table, strings.Join(names, ", "), strings.Join(marks, ", ")))
	if err != nil {
		return err
	}
	defer add.Close()
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		for i, value := range values {
			if n, is := value.(int64); is && columns[i].DatabaseTypeName() == "BOOLEAN" { // SQLite has none
				values[i] = n != 0
			}
		}
		if _, err := add.ExecContext(ctx, values...); err != nil {
			return err
		}
	}
	return rows.Err()
}
