package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

func TestAUsersWebhookAndAFilteredOneGetTheirOwnEvents(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	told := map[string]string{} // by path
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/revoked" {
			http.Error(w, "no_service", http.StatusNotFound)
			return
		}
		body, _ := io.ReadAll(r.Body)
		event := decode[spec.Event](t, string(body))
		mu.Lock()
		defer mu.Unlock()
		told[r.URL.Path] += event.Type + " " + event.Text + "\n"
	}))
	defer receiver.Close()
	await := func(path, last string) (text string) {
		testenv.Eventually(t, path+" gets "+last, func() bool {
			mu.Lock()
			defer mu.Unlock()
			text = told[path]
			return strings.Contains(text, last)
		})
		return text
	}
	c := testcluster.Start(t, testcluster.Options{Workers: 1, ServerArgs: []string{
		"--webhook", receiver.URL + "/server", "--webhook-events", "run.ended", "--webhook-hosts", receiver.Listener.Addr().String(),
	}})
	wantText(t, c.Run("server", "--webhook", receiver.URL, "--webhook-events", "run.hung").Stderr, `"run.hung", which is not one of run.ended, `)

	c.MustRun("webhook", "set", receiver.URL+"/revoked")
	wantText(t, c.Run("webhook", "test").Stderr, "not delivered: it answered 404 Not Found: no_service")
	wantText(t, c.MustRun("webhook", "show"), receiver.URL+"/… and is failing", "no_service")

	wantText(t, c.MustRun("webhook", "set", receiver.URL+"/user", "--events", "run.restarted,run.ended"), "signing secret")
	c.Finish(c.Submit("{kind: command, name: job, max_restarts: 1, command: 'exit 3'}"), spec.Failed)
	wantText(t, await("/user", "run.ended"), "run.restarted run 1 (job) starts again after attempt 1: restart 1 of 1", "rank 0 (node-1) exited")
	if text := await("/server", "run.ended"); strings.Contains(text, "run.restarted") {
		t.Errorf("the server's webhook is told %q, want only the end", text)
	}
	c.MustRun("webhook", "rm")
	wantText(t, c.MustRun("webhook", "show"), "You have no webhook.")
}
