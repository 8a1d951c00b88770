package store

import (
	"errors"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

type sqliteError int

func (e sqliteError) Error() string { return fmt.Sprintf("SQLite's code %d", int(e)) }
func (e sqliteError) Code() int     { return int(e) }

func TestOnlyAFaultOfTheDataIsBlamedOnARun(t *testing.T) {
	postgres := func(code string) error { return &pgconn.PgError{Code: code} }
	passing := []error{postgres("53300"), postgres("57014"), postgres("55P03"), postgres("25006"), postgres("40P01"), sqliteError(5), sqliteError(10 | 3<<8)}
	for _, err := range passing {
		if !IsTransient(fmt.Errorf("store: %w", err)) {
			t.Errorf("%v is blamed on the data", err)
		}
	}
	for _, err := range []error{postgres("22021"), postgres("23505"), postgres("54000"), sqliteError(18), sqliteError(19 | 6<<8), errors.New("bad JSON")} {
		if IsTransient(fmt.Errorf("store: %w", err)) {
			t.Errorf("%v would be tried again for ever", err)
		}
	}
}
