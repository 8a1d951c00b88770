package api

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

func TestSlowReadsHoldUpNeitherHealthNorSubmissions(t *testing.T) {
	s := serve(t)
	const connections = 8
	var reads, reading sync.WaitGroup
	defer reads.Wait()
	slow, finish := context.WithTimeout(t.Context(), testenv.Patience)
	defer finish()
	reading.Add(connections)
	for range connections {
		reads.Go(func() {
			_ = s.Store.View(store.Browsing(slow), func(store.Reader) error {
				reading.Done()
				<-slow.Done()
				return nil
			})
		})
	}
	reading.Wait()

	// A user's read has to queue behind those, and may not take a connection that is kept for the server.
	impatient := http.Client{Timeout: 100 * time.Millisecond}
	list, _ := http.NewRequest(http.MethodGet, s.url+Prefix+"/runs", nil)
	list.Header.Set("Authorization", "Bearer "+adminToken)
	if response, err := impatient.Do(list); err == nil {
		response.Body.Close()
		t.Error("a user's read took one of the server's own connections")
	}
	health, _ := http.NewRequest(http.MethodGet, s.url+"/healthz", nil)
	s.want(s.do(health), http.StatusOK)
	s.want(s.call(adminToken, "POST", "/runs", trivialSpec), http.StatusCreated)
	if slow.Err() != nil {
		t.Error("they were answered only after the slow reads")
	}
}

// join connects as a worker that starts nothing.
func (s *site) join(slots int) *websocket.Conn {
	s.t.Helper()
	conn := s.dialAs(workerToken, wire.ConnectPath)
	conn.SetReadLimit(wire.MaxMessageBytes) // as released workers do
	hello := wire.Hello{Protocol: wire.Version, Name: "node-1", WorkerID: "id", Address: "127.0.0.1", Device: spec.DeviceCPU, Slots: slots}
	if err := conn.SetReadDeadline(time.Now().Add(testenv.Patience)); err != nil {
		s.t.Fatal(err)
	}
	if err := conn.WriteJSON(wire.FromWorker{Hello: &hello}); err != nil {
		s.t.Fatal(err)
	}
	return conn
}

func (s *site) awaitAllocations(conn *websocket.Conn, condition func([]wire.Allocation) bool) []wire.Allocation {
	s.t.Helper()
	for {
		var message wire.FromServer
		if err := conn.ReadJSON(&message); err != nil {
			s.t.Fatalf("the connection ended: %v", err)
		}
		// The server hangs up on a worker that sends no heartbeat.
		if err := conn.WriteJSON(wire.FromWorker{}); err != nil {
			s.t.Fatalf("the connection ended: %v", err)
		}
		if message.Assignment != nil && condition(message.Assignment.Allocations) {
			return message.Assignment.Allocations
		}
	}
}

func TestAFrameThatTheServerCannotReadLeavesTheNodeConnected(t *testing.T) {
	s := serve(t)
	conn := s.join(1)
	frames := []string{"{", `{"report": 7}`, `{"pad": "` + strings.Repeat("x", wire.MaxMessageBytes) + `"}`, `{"condition": {"held_bytes": 5}}`}
	for _, frame := range frames {
		if err := conn.WriteMessage(websocket.TextMessage, []byte(frame)); err != nil {
			t.Fatal(err)
		}
	}
	testenv.Eventually(t, "the last frame is stored", func() bool {
		return strings.Contains(s.call(adminToken, "GET", "/nodes", "").body, `"held_bytes":5`)
	})
}

func TestLargeSpecsOnOneNodeStartInTurnAndHoldUpNoSmallOne(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector is slow on 20 MB of JSON")
	}
	s := serve(t)
	const large = 10
	text := "kind: command\ncommand: [&a '" + strings.Repeat("<", 100_000) + "', *a, *a]"
	for range large {
		s.want(s.call(adminToken, "POST", "/runs", text), http.StatusCreated)
	}
	small := decode[spec.Run](s, s.want(s.call(adminToken, "POST", "/runs", trivialSpec), http.StatusCreated))
	conn := s.join(large + 1)
	allocations := s.awaitAllocations(conn, func(allocations []wire.Allocation) bool {
		return slices.ContainsFunc(allocations, func(allocation wire.Allocation) bool { return allocation.RunID == small.ID })
	})
	if len(allocations) < 2 || len(allocations) > large {
		t.Fatalf("the node was sent %d allocations, want some of the large ones", len(allocations))
	}
	done := wire.AllocationStatus{AttemptID: allocations[0].AttemptID, Done: true, Processes: []wire.ProcessStatus{{PID: 1, Exit: &wire.Exit{}}}}
	if err := conn.WriteJSON(wire.FromWorker{Report: &wire.Report{Allocations: []wire.AllocationStatus{done}}}); err != nil {
		t.Fatal(err)
	}
	s.awaitAllocations(conn, func(next []wire.Allocation) bool {
		return len(next) == len(allocations) && next[0].AttemptID != done.AttemptID
	})
}
