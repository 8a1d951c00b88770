package worker

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/gorilla/websocket"

	"ringside/internal/testenv"
	"ringside/wire"
)

const testToken = "worker-token-0123456789"

// fakeServer speaks the server's side of the protocol, and fails the test where a worker breaks it.
type fakeServer struct {
	t   testing.TB
	mux *http.ServeMux
	url string

	mu          sync.Mutex
	reported    *sync.Cond
	conn        *websocket.Conn
	allocations []wire.Allocation
	hellos      []wire.Hello
	report      *wire.Report
	streams     map[wire.Position]*storedStream // by their offset 0
	frames      int                             // of output
	beats       int

	// How it behaves.
	heartbeat time.Duration
	refusal   string
	away      bool
	noAcks    bool
	dropEvery int // it stores every such frame of output, and hangs up without an answer
	// skip may move an acknowledgement on, over bytes that the server does not want.
	skip func(offset int64) int64
}

type storedStream struct {
	data []byte
	next int64
	gaps [][2]int64
}

func newFakeServer(t testing.TB) *fakeServer {
	s := &fakeServer{t: t, mux: http.NewServeMux(), streams: map[wire.Position]*storedStream{}, heartbeat: time.Minute}
	s.reported = sync.NewCond(&s.mu)
	s.mux.HandleFunc(wire.ConnectPath, s.connect)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer "+testToken:
			http.Error(w, `{"detail": "unknown token"}`, http.StatusUnauthorized)
		case get(s, &s.away):
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			s.mux.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func get[T any](s *fakeServer, field *T) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *field
}

func set[T any](s *fakeServer, field *T, value T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*field = value
}

func (s *fakeServer) connect(w http.ResponseWriter, r *http.Request) {
	conn, err := (&websocket.Upgrader{}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	for open := true; open; {
		var message wire.FromWorker
		if conn.ReadJSON(&message) != nil {
			return
		}
		s.mu.Lock()
		open = s.take(conn, message)
		s.mu.Unlock()
	}
}

func (s *fakeServer) take(conn *websocket.Conn, message wire.FromWorker) (open bool) {
	switch {
	case message.Hello != nil && s.refusal != "":
		_ = conn.WriteJSON(wire.FromServer{Refusal: s.refusal})
		return false
	case message.Hello != nil:
		s.conn = conn
		s.hellos = append(s.hellos, *message.Hello)
		s.report = nil
		s.send(wire.FromServer{Welcome: &wire.Welcome{Heartbeat: s.heartbeat}})
		s.send(wire.FromServer{Assignment: &wire.Assignment{Allocations: s.allocations}})
	case conn != s.conn:
		return false
	case message.Report != nil:
		s.report = message.Report
		s.reported.Broadcast()
	case message.Output != nil:
		acks := make([]wire.Ack, len(message.Output))
		total := 0
		for i, output := range message.Output {
			acks[i] = s.store(output)
			total += len(output.Data)
		}
		if total > wire.MaxOutputBytes {
			s.t.Errorf("a frame holds %d bytes of output", total)
		}
		s.frames++
		if s.dropEvery > 0 && s.frames%s.dropEvery == 0 {
			return false
		}
		if !s.noAcks {
			s.send(wire.FromServer{Acks: acks})
		}
	default:
		s.beats++
	}
	return true
}

func (s *fakeServer) store(output wire.Output) wire.Ack {
	if output.Stream == wire.StreamEvents && !bytes.HasSuffix(output.Data, []byte("\n")) || !utf8.Valid(output.Data) {
		s.t.Errorf("%+v does not end on a whole line or character", output.Position)
	}
	key := output.Position
	key.Offset = 0
	if s.streams[key] == nil {
		s.streams[key] = &storedStream{}
	}
	stream := s.streams[key]
	if output.Offset > stream.next {
		stream.gaps = append(stream.gaps, [2]int64{stream.next, output.Offset})
		stream.next = output.Offset
	}
	fresh := output.Data[min(stream.next-output.Offset, int64(len(output.Data))):]
	stream.data = append(stream.data, fresh...)
	stream.next += int64(len(fresh))
	if s.skip != nil {
		stream.next = s.skip(stream.next)
	}
	key.Offset = stream.next
	return key
}

func (s *fakeServer) send(message wire.FromServer) {
	if s.conn != nil {
		_ = s.conn.WriteJSON(message) // a worker that has left gets it when it is back
	}
}

func (s *fakeServer) assign(allocations ...wire.Allocation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.allocations = allocations
	s.send(wire.FromServer{Assignment: &wire.Assignment{Allocations: allocations}})
}

func (s *fakeServer) hangUp() {
	if conn := get(s, &s.conn); conn != nil {
		conn.Close()
	}
}

// awaitReport returns the first report that meets the condition.
func (s *fakeServer) awaitReport(what string, condition func(*wire.Report) bool) *wire.Report {
	s.t.Helper()
	late := false
	defer time.AfterFunc(testenv.Patience, func() {
		set(s, &late, true)
		s.reported.Broadcast()
	}).Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.report == nil || !condition(s.report) {
		if late {
			last, _ := json.Marshal(s.report)
			s.t.Fatalf("gave up waiting until %s; the last report was %s", what, last)
		}
		s.reported.Wait()
	}
	return s.report
}

func statusIn(report *wire.Report, id string) wire.AllocationStatus {
	if i := slices.IndexFunc(report.Allocations, func(s wire.AllocationStatus) bool { return s.AttemptID == id }); i >= 0 {
		return report.Allocations[i]
	}
	return wire.AllocationStatus{}
}

func (s *fakeServer) await(id, what string, condition func(wire.AllocationStatus) bool) wire.AllocationStatus {
	s.t.Helper()
	return statusIn(s.awaitReport(id+" "+what, func(r *wire.Report) bool { return condition(statusIn(r, id)) }), id)
}

func isListed(status wire.AllocationStatus) bool { return status.AttemptID != "" }

func onlyProcessExited(status wire.AllocationStatus) bool {
	return len(status.Processes) == 1 && status.Processes[0].Exit != nil
}

func (s *fakeServer) awaitDone(id string) wire.AllocationStatus {
	s.t.Helper()
	return s.await(id, "is done", func(status wire.AllocationStatus) bool { return status.Done })
}

func (s *fakeServer) awaitEmpty() {
	s.t.Helper()
	s.awaitReport("the worker holds nothing", func(r *wire.Report) bool { return len(r.Allocations) == 0 })
}

func (s *fakeServer) stream(id string, process int, name wire.Stream) storedStream {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stream := s.streams[wire.Position{AttemptID: id, Process: process, Stream: name}]; stream != nil {
		return *stream
	}
	return storedStream{}
}

func (s *fakeServer) log(id string, process int) string {
	return string(s.stream(id, process, wire.StreamLog).data)
}

// awaitLines returns once the process has printed n lines.
func (s *fakeServer) awaitLines(id string, process, n int) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprintf("%s has printed %d lines", id, n), func() bool {
		return bytes.Count(s.stream(id, process, wire.StreamLog).data, []byte("\n")) >= n
	})
}
