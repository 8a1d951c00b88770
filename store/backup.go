package store

import (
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
	"run_inputs", "staged_files", "secrets", "quotas", "audit", "events", "samples", "node_events", "blames", "discards", "held_versions",
	"object_stores", "object_discards", "webhooks", "announcements",
	"run_tags", "limits",
	"segments", "segment_usage", "output_progress", "summaries", "step_times", "snapshots", "snapshot_blobs",
	"run_groups", "stages", "dependencies", "stage_inputs",
	"conditions", "submit_envs", "markers",
	"schedules", "schedule_specs", "schedule_inputs",
	"ledger", "ledger_backlog", "overtaken",
}

// numbered has the tables whose ids the database draws.
var numbered = []string{"run_groups", "schedules", "facts", "tokens", "runs", "series", "series_blocks", "blobs", "audit", "events", "node_events", "blames"}

// CopyTo fills an empty database, of either engine, with this one as it is at one moment. Writes go on meanwhile.
// The copy names the same objects, and may read but not delete them.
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
			return copyTables(r.db, db, target.Shared())
		})
	})
}

func copyTables(from, to *gorm.DB, toPostgres bool) error {
	used, err := exists(to.Table("tokens"))
	if err != nil {
		return err
	}
	if used {
		return errors.New("the database is not empty; restore into a new --data folder, or a new PostgreSQL database")
	}
	if err := to.Exec("DELETE FROM counters").Error; err != nil {
		return err
	}
	for _, table := range tables {
		if err := copyTable(from, to, table); err != nil {
			return fmt.Errorf("copy %s: %w", table, err)
		}
		if toPostgres && slices.Contains(numbered, table) {
			if err := to.Exec("SELECT setval(pg_get_serial_sequence(?, 'id'), MAX(id)) FROM "+table, table).Error; err != nil {
				return err
			}
		}
	}
	if err := copyLastRunID(from, to); err != nil {
		return err
	}
	if err := to.Exec("UPDATE object_stores SET origin = ?", originCopied).Error; err != nil {
		return err
	}
	return to.Exec("UPDATE nodes SET connected = ?, server = ''", false).Error
}

// copyLastRunID keeps the copy from giving a new run the id of a deleted one, whose objects may still be due for deletion.
func copyLastRunID(from, to *gorm.DB) error {
	read := "SELECT COALESCE(pg_sequence_last_value(pg_get_serial_sequence('runs', 'id')::regclass), 0)"
	if isSQLite(from) {
		read = "SELECT COALESCE(MAX(seq), 0) FROM sqlite_sequence WHERE name = 'runs'"
	}
	var last int64
	if err := from.Raw(read).Row().Scan(&last); err != nil {
		return err
	}
	if last == 0 {
		return nil
	}
	if !isSQLite(to) {
		return to.Exec("SELECT setval(pg_get_serial_sequence('runs', 'id'), ?)", last).Error
	}
	if err := to.Exec("DELETE FROM sqlite_sequence WHERE name = 'runs'").Error; err != nil {
		return err
	}
	return to.Exec("INSERT INTO sqlite_sequence (name, seq) VALUES ('runs', ?)", last).Error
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
	var names, placeholders []string
	values := make([]any, len(columns))
	targets := make([]any, len(columns))
	for i, column := range columns {
		names = append(names, column.Name())
		placeholders = append(placeholders, fmt.Sprint("$", i+1))
		targets[i] = &values[i]
	}
	ctx := to.Statement.Context
	statement := fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", table, strings.Join(names, ", "), strings.Join(placeholders, ", "))
	add, err := to.Statement.ConnPool.PrepareContext(ctx, statement)
	if err != nil {
		return err
	}
	defer add.Close()
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		for i, value := range values {
			// SQLite stores a boolean as an integer.
			if n, isInteger := value.(int64); isInteger && columns[i].DatabaseTypeName() == "BOOLEAN" {
				values[i] = n != 0
			}
		}
		if _, err := add.ExecContext(ctx, values...); err != nil {
			return err
		}
	}
	return rows.Err()
}
