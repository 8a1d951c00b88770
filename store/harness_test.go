package store

import "testing"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func allowAny(Reader, *Run) error { return nil }

func openAt(t *testing.T, location string) *Store {
	t.Helper()
	s, err := Open(t.Context(), location)
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func countRows(t *testing.T, s *Store, table string) (count int64) {
	t.Helper()
	must(t, s.engine.read.Table(table).Count(&count).Error)
	return count
}
