package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"testing"

	"ringside/client"
	"ringside/server"
)

func TestABackupHasItsLengthOrAnErrorStatusAndIsAudited(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := serve(t, func(config *server.Config) { config.DataDir = dir })
	whole := s.want(s.call(adminToken, "GET", "/backup?without_objects=true", ""), 200, "SQLite format 3")
	if got := whole.header.Get("Content-Length"); got != strconv.Itoa(len(whole.body)) {
		t.Errorf("Content-Length is %q, want %d", got, len(whole.body))
	}
	if err := os.Rename(dir, t.TempDir()+"/moved"); err != nil {
		t.Fatal(err)
	}
	s.want(s.call(adminToken, "GET", "/backup", ""), 500, "cannot write in its data folder", "no such file")
	s.want(s.call(adminToken, "GET", "/audit", ""), 200, `"action":"backup"`, `iB, without objects"`, `"detail":"failed: the server cannot write`)
}

func TestABackupThatFailsAfterItsHeadersNeverLooksWhole(t *testing.T) {
	t.Parallel()
	e := newEdge(serve(t).Server)
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		watched := &flushWatcher{w, make(chan struct{})}
		e.sendBackup(context.WithValue(r.Context(), callKey{}, &call{request: r}), watched, 0, func() (*server.Backup, error) {
			<-watched.flushed
			return nil, newProblem(http.StatusInsufficientStorage, "no room")
		})
	}))
	defer slow.Close()

	response, err := slow.Client().Get(slow.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if _, err := io.ReadAll(response.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a client that reads no trailers got %v, want a broken connection", err)
	}

	c, err := client.New(client.Config{Server: slow.URL, Token: adminToken})
	if err != nil {
		t.Fatal(err)
	}
	if err := c.Backup(t.Context(), io.Discard); err == nil || err.Error() != "no room" {
		t.Errorf("our own client got %v, want the cause", err)
	}
}

// flushWatcher says when the headers have been sent.
type flushWatcher struct {
	http.ResponseWriter
	flushed chan struct{}
}

func (w *flushWatcher) FlushError() error {
	defer close(w.flushed)
	return http.NewResponseController(w.ResponseWriter).Flush()
}
