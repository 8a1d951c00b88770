package store

import (
	"database/sql"
	"testing"

	"github.com/jackc/pgx/v5"

	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
)

func TestConnectionsThatTheDatabaseDroppedFailNothingOnceItIsBack(t *testing.T) {
	location := testdb.Postgres(t)
	s := openAt(t, location)
	admin, err := pgx.Connect(t.Context(), location)
	must(t, err)
	defer admin.Close(t.Context())
	const others = " FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'"
	var listener int
	awaitNewListener := func() {
		testenv.Eventually(t, "the store listens", func() bool {
			return admin.QueryRow(t.Context(), "SELECT pid"+others+" AND query LIKE 'LISTEN%' AND pid <> $1", listener).Scan(&listener) == nil
		})
	}
	awaitNewListener()
	for _, pool := range s.engine.pools {
		useEveryConnection(t, pool) // This opens them.
		useEveryConnection(t, pool) // Now they count as just used.
	}

	_, err = admin.Exec(t.Context(), "SELECT pg_terminate_backend(pid)"+others)
	must(t, err)
	awaitNewListener()

	for name, use := range map[string]func() error{
		"a read":        func() error { return s.View(t.Context(), func(Reader) error { return nil }) },
		"a user's read": func() error { return s.View(Browsing(t.Context()), func(Reader) error { return nil }) },
		"a write":       func() error { return s.Write(t.Context(), func(*Tx) error { return nil }) },
	} {
		for range readConnections {
			if err := use(); err != nil {
				t.Errorf("%s failed: %v", name, err)
				break
			}
		}
	}
}

func useEveryConnection(t *testing.T, pool *sql.DB) {
	t.Helper()
	for range pool.Stats().MaxOpenConnections {
		conn, err := pool.Conn(t.Context())
		must(t, err)
		defer conn.Close()
	}
}
