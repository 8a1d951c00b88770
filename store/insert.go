package store

import (
	"slices"
	"strings"

	"gorm.io/gorm/clause"
)

// batchRows keeps a statement's parameters few: SQLite's driver binds them in quadratic time.
const batchRows = 50

func insert[T any](tx *Tx, rows []T) error {
	for batch := range slices.Chunk(rows, batchRows) {
		if err := tx.db.Create(batch).Error; err != nil {
			return err
		}
	}
	return nil
}

// upsert inserts a row, or replaces the one with its primary key.
func (tx *Tx) upsert(row any) error {
	return tx.db.Clauses(clause.OnConflict{UpdateAll: true}).Create(row).Error
}

// insertIfAbsent inserts a row, or a slice of rows, and skips any whose key is taken.
func (tx *Tx) insertIfAbsent(rows any) error {
	return tx.db.Clauses(clause.OnConflict{DoNothing: true}).Create(rows).Error
}

// insertRows inserts into "table (columns)" without gorm's reflection, and returns how many rows were affected.
// onConflict is the end of the statement, and may be empty.
func (tx *Tx) insertRows(into string, rows [][]any, onConflict string) (int64, error) {
	// PostgreSQL costs a round trip for each statement. SQLite binds parameters in quadratic time, and keeps only short statements.
	perStatement := 128
	if isSQLite(tx.db) {
		perStatement = 8
	}
	var affected int64
	for batch := range slices.Chunk(rows, perStatement) {
		marks := ",(" + strings.Repeat(",?", len(batch[0]))[1:] + ")"
		values := strings.Repeat(marks, len(batch))[1:]
		result := tx.db.Exec("INSERT INTO "+into+" VALUES "+values+" "+onConflict, slices.Concat(batch...)...)
		if result.Error != nil {
			return 0, result.Error
		}
		affected += result.RowsAffected
	}
	return affected, nil
}
