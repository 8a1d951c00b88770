package rank

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ringside/spec"
)

func TestRendezvousOutlastsAnAbsentWorkerAndServerAtALongPath(t *testing.T) {
	folder := filepath.Join(t.TempDir(), strings.Repeat("long", 40))
	if err := os.Mkdir(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	socket := filepath.Join(folder, "socket")
	rv := newWorkerSocket(socket)
	defer rv.close()

	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := rv.Put(brief, "a", nil); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "worker does not answer") {
		t.Fatalf("with no worker: %v", err)
	}

	put := make(chan error)
	go func() { put <- rv.Put(t.Context(), "a b/&", []byte{0, 255}) }()
	var requests atomic.Int64
	var store keys
	serve(t, socket, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch requests.Add(1) {
		case 1:
			w.WriteHeader(http.StatusBadGateway)
		case 2:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 3:
			panic(http.ErrAbortHandler)
		default:
			store.ServeHTTP(w, r)
		}
	}))
	if err := <-put; err != nil {
		t.Fatal(err)
	}
	if got, err := rv.Await(t.Context(), "a b", 1); err != nil || string(got["a b/&"]) != "\x00\xff" {
		t.Fatal(got, err)
	}
}

func TestRendezvousDoesNotRetryARefusal(t *testing.T) {
	for status, want := range map[int]string{http.StatusConflict: spec.CausePeerUnreachable, http.StatusRequestEntityTooLarge: "413: too much"} {
		socket := filepath.Join(t.TempDir(), "socket")
		serve(t, socket, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"detail": "too much"}`, status)
		}))
		if err := newWorkerSocket(socket).Put(t.Context(), "a", nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("status %d: %v", status, err)
		}
	}
}
