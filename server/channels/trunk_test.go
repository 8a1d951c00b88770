package channels

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"ringside/internal/testenv"
	"ringside/wire"
	"ringside/wire/channel"
)

// dialingWorkers answers each call at once, and keeps the worker's end of it.
type dialingWorkers struct {
	t        *testing.T
	url      string
	sessions []*channel.Session
}

func (w *dialingWorkers) Send(_ string, message wire.FromServer) <-chan struct{} {
	conn, response, err := websocket.DefaultDialer.Dial(w.url+"?ticket="+message.Channels.Ticket, nil)
	if err != nil {
		w.t.Fatal(err)
	}
	_ = response.Body.Close()
	session := channel.WorkerSession(conn)
	w.t.Cleanup(func() { _ = session.Close() })
	w.sessions = append(w.sessions, session)
	return nil
}

func isClosed(session *channel.Session) bool {
	select {
	case <-session.Closed():
		return true
	default:
		return false
	}
}

func TestATrunkIsClosedOnlyWhenIdleAndIsThenCalledForAgain(t *testing.T) {
	workers := &dialingWorkers{t: t}
	hub := NewHub(nil, "server", workers)
	hub.idleTimeout = 10 * time.Millisecond
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, err := new(websocket.Upgrader).Upgrade(w, r, nil); err == nil {
			hub.ServeWorker(t.Context(), conn, r.FormValue("ticket"))
		}
	}))
	defer server.Close()
	workers.url = "ws" + strings.TrimPrefix(server.URL, "http")
	use := func(node string) (release func()) {
		_, release, err := hub.session(t.Context(), node)
		if err != nil {
			t.Fatal(err)
		}
		return release
	}

	releaseBusy := use("busy")
	busy := workers.sessions[0]
	for round := 1; round <= 3; round++ {
		use("idle")()
		if calls := len(workers.sessions) - 1; calls != round {
			t.Fatalf("the idle node was called %d times, want %d", calls, round)
		}
		testenv.Eventually(t, "the idle trunk is closed", func() bool { return isClosed(workers.sessions[round]) })
	}
	if isClosed(busy) {
		t.Fatal("a trunk was closed while it had a channel")
	}
	releaseBusy()
	testenv.Eventually(t, "the trunk is closed after its last channel", func() bool { return isClosed(busy) })
}

func TestEachUserHasALimitAndSoHasTheServer(t *testing.T) {
	hub := NewHub(nil, "server", nil)
	var release func()
	for i := range MaxPerServer {
		var err error
		if release, err = hub.Reserve(fmt.Sprint("user-", i/MaxPerUser)); err != nil {
			t.Fatalf("channel %d was refused: %v", i, err)
		}
	}
	if _, err := hub.Reserve("another"); err == nil || !strings.Contains(err.Error(), "the server has 1024") {
		t.Errorf("one more got %v, want the server's limit", err)
	}
	release()
	if _, err := hub.Reserve("user-0"); err == nil || !strings.Contains(err.Error(), "user-0 has 256") {
		t.Errorf("one more of a user's got %v, want the user's limit", err)
	}
	if _, err := hub.Reserve("another"); err != nil {
		t.Errorf("a free place was refused: %v", err)
	}
}
