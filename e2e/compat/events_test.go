package compat

import (
	"database/sql"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

func TestAnEventThatAReleaseQueuedIsDelivered(t *testing.T) {
	const queue = `INSERT INTO events (tries, next_at, body)
		VALUES (2, 1, '{"id": "queued", "type": "run.ended", "at": "2020-01-01T00:00:00Z", "text": "run 1 (job) succeeded"}')`
	eachRelease(t, func(t *testing.T, release fixtures) {
		var arrived atomic.Bool
		receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			var event spec.Event
			if json.NewDecoder(r.Body).Decode(&event) == nil && event.ID == "queued" {
				arrived.Store(true)
			}
		}))
		defer receiver.Close()
		path := filepath.Join(t.TempDir(), "ringside.db")
		testcluster.Must(0, os.WriteFile(path, release.read(t, "sqlite.db.gz"), 0o600))(t)
		db := testcluster.Must(sql.Open("sqlite", path))(t)
		testcluster.Must(db.Exec(queue))(t)
		testcluster.Must(0, db.Close())(t)
		testcluster.Start(t, testcluster.Options{Workers: -1, ServerArgs: []string{"--webhook", receiver.URL}, BeforeStart: func(c *testcluster.Cluster) {
			testcluster.Must(0, os.Mkdir(c.ServerDir(), 0o700))(t)
			testcluster.Must(0, os.Rename(path, filepath.Join(c.ServerDir(), "ringside.db")))(t)
		}})
		testenv.Eventually(t, "the event arrives", arrived.Load)
	})
}
