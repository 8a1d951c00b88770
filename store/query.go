package store

import (
	"database/sql"
	"errors"
	"fmt"
	"iter"

	"gorm.io/gorm"
)

// one reads the row that a query selects. what names it if there is none.
func one[T any](query *gorm.DB, what string, args ...any) (*T, error) {
	row := new(T)
	err := query.Take(row).Error
	if errors.Is(err, gorm.ErrRecordNotFound) || errors.Is(err, sql.ErrNoRows) {
		return nil, fmt.Errorf("%s %w", fmt.Sprintf(what, args...), ErrNotFound)
	}
	return row, err
}

// all reads the rows that a query selects. The list is never nil.
func all[T any](query *gorm.DB) ([]T, error) {
	rows := []T{}
	err := query.Find(&rows).Error
	return rows, err
}

// each scans a query's rows into the same targets, one by one. Use it for large results, where gorm's reflection is too slow.
func each(query *gorm.DB, targets []any, row func() error) error {
	rows, err := query.Rows()
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if err := row(); err != nil {
			return err
		}
	}
	return rows.Err()
}

// scanColumn reads the values of a raw query that selects one column.
func scanColumn[T any](query *gorm.DB) ([]T, error) {
	var values []T
	var value T
	err := each(query, []any{&value}, func() error {
		values = append(values, value)
		return nil
	})
	return values, err
}

func exists(query *gorm.DB) (bool, error) {
	var found []int
	err := query.Select("1").Limit(1).Scan(&found).Error
	return len(found) > 0, err
}

// paged yields the rows of one page after another. next is given the last row so far, or nil.
// Pages start small, for callers that want little, and no connection is held between them.
func paged[T any](next func(last *T) *gorm.DB) iter.Seq2[T, error] {
	const firstPage, largestPage = 4, 32
	return func(yield func(T, error) bool) {
		var last *T
		for size := firstPage; ; size = min(2*size, largestPage) {
			page, err := all[T](next(last).Limit(size))
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, row := range page {
				if !yield(row, nil) {
					return
				}
			}
			if len(page) < size {
				return
			}
			last = &page[size-1]
		}
	}
}
