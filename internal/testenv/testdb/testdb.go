// Package testdb gives tests empty databases of both engines. PostgreSQL is a
// real server, which a test process starts once and [Main] stops.
package testdb

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"ringside/internal/testenv"
)

// Each runs a test on SQLite and on PostgreSQL, given the location of an empty database.
func Each(t *testing.T, test func(t *testing.T, location string)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t)) })
}

// SQLite is the path of a database that does not exist yet.
func SQLite(t testing.TB) string { return filepath.Join(t.TempDir(), "ringside.db") }

var shared struct {
	sync.Mutex
	server *Server
}

// Postgres is the URL of a new database on the process's shared server.
func Postgres(t testing.TB) string {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.server == nil {
		shared.server = start(t, false)
	}
	return shared.server.NewDatabase(t)
}

// Main is the TestMain of a package that uses [Postgres]: it runs the tests, stops the server and exits.
func Main(m *testing.M) {
	code := m.Run()
	if shared.server != nil {
		shared.server.remove()
	}
	os.Exit(code)
}

// OwnServer starts a server for one test, which may crash and restart it.
func OwnServer(t testing.TB) *Server {
	t.Helper()
	s := start(t, false)
	t.Cleanup(s.remove)
	return s
}

// DurableServer starts a server that syncs to disk as a real one does, for one benchmark.
func DurableServer(t testing.TB) *Server {
	t.Helper()
	s := start(t, true)
	t.Cleanup(s.remove)
	return s
}

// programs is the folder of PostgreSQL's server programs, which Debian keeps off PATH.
func programs(t testing.TB) string {
	t.Helper()
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1])
	}
	return filepath.Dir(testenv.NeedTool(t, "initdb"))
}
