package store

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"ringside/internal/testenv/testdb"
)

func TestABackupLeavesOutNoTable(t *testing.T) {
	s := openAt(t, testdb.SQLite(t))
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

func TestABackupIsWrittenOnlyOnce(t *testing.T) {
	s := openAt(t, testdb.SQLite(t))
	const size = 8 << 20
	_, err := s.PutBlob(t.Context(), bytes.NewReader(make([]byte, size)))
	must(t, err)
	path := testdb.SQLite(t)
	must(t, s.CopyTo(t.Context(), openAt(t, path)))
	taken := int64(0)
	for _, suffix := range []string{"", "-wal", "-journal"} {
		if info, err := os.Stat(path + suffix); err == nil {
			taken += info.Size()
		}
	}
	if taken < size || taken > size*5/4 {
		t.Errorf("a copy of %d bytes takes %d", size, taken)
	}
}
