package client_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ringside/client"
	"ringside/spec"
)

// flakyExec runs a command on a server that fails its first reads of the output with a status.
func flakyExec(t *testing.T, patience time.Duration, status int, failures int32) (output string, reads int32, err error) {
	t.Helper()
	var count atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method != http.MethodGet:
			_ = json.NewEncoder(w).Encode(spec.Guest{ID: "1"})
		case count.Add(1) <= failures:
			w.WriteHeader(status)
		default:
			_ = json.NewEncoder(w).Encode(spec.Guest{ID: "1", Output: []byte("done"), ExitCode: new(0)})
		}
	}))
	defer server.Close()
	c, err := client.New(client.Config{Server: server.URL, Patience: patience})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	var out strings.Builder
	_, err = c.Exec(t.Context(), "1", spec.Exec{Command: []string{"true"}}, &out)
	return out.String(), count.Load(), err
}

func TestExecWaitsOutAServerThatIsAway(t *testing.T) {
	t.Parallel()
	output, _, err := flakyExec(t, time.Minute, http.StatusServiceUnavailable, 3)
	if err != nil {
		t.Fatal(err)
	}
	if output != "done" {
		t.Errorf("got output %q, want done", output)
	}
}

func TestExecDoesNotRetryARefusal(t *testing.T) {
	t.Parallel()
	_, reads, err := flakyExec(t, time.Minute, http.StatusForbidden, 3)
	if got := client.Status(err); got != http.StatusForbidden {
		t.Errorf("got status %d, want 403", got)
	}
	if reads != 1 {
		t.Errorf("it read %d times, want 1", reads)
	}
}

func TestExecGivesUpAfterItsPatience(t *testing.T) {
	t.Parallel()
	_, _, err := flakyExec(t, time.Millisecond, http.StatusServiceUnavailable, 3)
	if got := client.Status(err); got != http.StatusServiceUnavailable {
		t.Errorf("got status %d, want 503", got)
	}
}
