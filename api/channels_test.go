package api

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"ringside/client"
	"ringside/internal/testenv"
	"ringside/server/channels"
	"ringside/spec"
	"ringside/wire"
)

// runOnScriptedWorker has run 1 running, on a worker that only says so. It returns that worker's connection.
func (s *site) runOnScriptedWorker(token string, revision int) *websocket.Conn {
	s.t.Helper()
	conn := s.dialAs(workerToken, wire.ConnectPath)
	hello := wire.Hello{Protocol: wire.Version, Revision: revision, Name: "node-1", WorkerID: "1", Address: "127.0.0.1", Device: spec.DeviceCPU, Slots: 1}
	if err := conn.WriteJSON(wire.FromWorker{Hello: &hello}); err != nil {
		s.t.Fatal(err)
	}
	s.want(s.call(token, "POST", "/runs", trivialSpec), 201)
	var message wire.FromServer
	for message.Assignment == nil || len(message.Assignment.Allocations) == 0 {
		if err := conn.ReadJSON(&message); err != nil {
			s.t.Fatal(err)
		}
	}
	allocation := message.Assignment.Allocations[0]
	started := wire.AllocationStatus{AttemptID: allocation.AttemptID, Processes: []wire.ProcessStatus{{ID: allocation.Processes[0].ID, PID: 1}}}
	if err := conn.WriteJSON(wire.FromWorker{Report: &wire.Report{Allocations: []wire.AllocationStatus{started}}}); err != nil {
		s.t.Fatal(err)
	}
	testenv.Eventually(s.t, "the run is running", func() bool {
		return strings.Contains(s.call(token, "GET", "/runs?state=running", "").body, `"id":"1"`)
	})
	return conn
}

func TestAChannelToAnOlderWorkerIsRefusedWithTheReason(t *testing.T) {
	s := serve(t)
	s.runOnScriptedWorker(adminToken, wire.RevisionStreams-1)
	s.want(s.call(adminToken, "GET", "/runs/1/channels/forward", ""), 409, "the worker on node-1 is too old")
}

func TestAChannelIsOnlyForTheOwnerAndOurOwnPages(t *testing.T) {
	s := serve(t)
	ada := s.token("ada", spec.RoleMember)
	s.runOnScriptedWorker(ada, wire.Revision)
	const path = "/runs/1/channels/forward"
	s.want(s.call(s.token("bob", spec.RoleMember), "GET", path, ""), 403, "belongs to ada")
	for _, kind := range []string{"forward", "exec", "shell"} {
		s.want(s.call(adminToken, "GET", "/runs/1/channels/"+kind, ""), 403, "belongs to ada")
	}
	s.want(s.call(adminToken, "PUT", "/runs/1/shell/client", ""), 403, "belongs to ada")

	cookie, _, _ := strings.Cut(s.want(s.call("", "POST", "/session", `{"token": "`+ada+`"}`), 200).header.Get("Set-Cookie"), ";")
	s.want(s.call("", "GET", path, "", "Cookie", cookie, "Origin", "http://127.0.0.1:1"), 403, "another site")
	// A link on another site sends the cookie with no origin, but cannot make a websocket.
	s.want(s.call("", "GET", path, "", "Cookie", cookie), 400, "websocket")

	s.want(s.call(ada, "GET", path+"?rank=1", ""), 422, "use 0 to 0")
	s.want(s.call(ada, "GET", path+"?rank=1&node=node-1", ""), 422, "give only one")
	s.want(s.call(ada, "GET", path+"?node=node-2", ""), 422, "use one of node-1")
	s.want(s.call(ada, "GET", "/runs/1/channels/other", ""), 422, "forward")
	for request, want := range map[string]string{
		`{"port": 0}`:     "port must be",
		`{"port": 65536}`: "port must be",
		`{"port": "80"}`:  "port must be",
		`80 80`:           "one text message of JSON",
		`"` + strings.Repeat("a", spec.MaxChannelRequestBytes) + `"`: "is larger than",
	} {
		conn := s.dialAs(ada, Prefix+path)
		var answer spec.ChannelMessage
		if err := errors.Join(conn.WriteMessage(websocket.TextMessage, []byte(request)), conn.ReadJSON(&answer)); err != nil {
			t.Fatal(err)
		}
		_ = conn.Close()
		if answer.Problem == nil || answer.Problem.Status != 422 || !strings.Contains(answer.Problem.Detail, want) {
			t.Errorf("%.30s got %+v, want a 422 with %q", request, answer.Problem, want)
		}
	}
}

func TestAUsersChannelsAreLimited(t *testing.T) {
	s := serve(t)
	ada := s.token("ada", spec.RoleMember)
	s.runOnScriptedWorker(ada, wire.Revision)
	const path = "/runs/1/channels/forward"
	var last *websocket.Conn
	for range channels.MaxPerUser {
		last = s.dialAs(ada, Prefix+path)
	}
	s.want(s.call(ada, "GET", path, ""), 429, fmt.Sprint("ada has ", channels.MaxPerUser))
	_ = last.Close()
	testenv.Eventually(t, "the closed channel's place is free", func() bool { return s.call(ada, "GET", path, "").status != 429 })
}

func TestOnlyTheWorkerThatWasCalledGetsANodesChannels(t *testing.T) {
	s := serve(t)
	worker := s.runOnScriptedWorker(adminToken, wire.Revision)
	c := s.client()
	opened := make(chan error, 1)
	go func() {
		_, err := c.OpenChannel(t.Context(), "1", client.Destination{}, spec.ChannelForward, spec.Forward{Port: 8888})
		opened <- err
	}()
	for message := (wire.FromServer{}); message.Channels == nil; {
		if err := worker.ReadJSON(&message); err != nil {
			t.Fatal(err)
		}
	}
	if _, frame, err := s.dialAs(workerToken, wire.ChannelsPath+"?server=test&ticket=wrong").ReadMessage(); err == nil {
		t.Errorf("a caller with a wrong ticket was sent %q", frame)
	}
	_ = worker.Close()
	if err := <-opened; client.Status(err) != http.StatusServiceUnavailable {
		t.Errorf("with the worker gone, the client got %v, want a 503", err)
	}
}
