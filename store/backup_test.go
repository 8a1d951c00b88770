package store

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"ringside/internal/testenv/testdb"
)

func TestABackupLeavesOutNoTable(t *testing.T) {
	s, err := Open(t.Context(), testdb.SQLite(t))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	for condition, listed := range map[string][]string{"name NOT IN ('servers', 'object_holds')": tables, "sql LIKE '%AUTOINCREMENT%'": numbered} {
		var names []string
		err := s.engine.read.Raw("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT IN ('sqlite_sequence', 'goose_db_version') AND " + condition + " ORDER BY name").Scan(&names).Error
		if err != nil || !slices.Equal(names, slices.Sorted(slices.Values(listed))) {
			t.Errorf("the tables with %s are %v (%v)", condition, names, err)
		}
	}
}

func TestADatabaseOfANewerVersionIsRefused(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		s, err := Open(t.Context(), location)
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(s.engine.write.Exec("INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, ?)", true).Error, s.Close()); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(t.Context(), location); err == nil || !strings.Contains(err.Error(), "run the newer ringside") {
			t.Errorf("got %v", err)
		}
	})
}
