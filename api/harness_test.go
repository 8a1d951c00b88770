package api

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"go.uber.org/goleak"

	"ringside/client"
	"ringside/internal/testenv/testdb"
	"ringside/server"
	"ringside/spec"
	"ringside/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	adminToken  = "the-admin-token-of-a-test"
	workerToken = "the-worker-token-of-a-test"
	trivialSpec = "kind: command\ncommand: [true]\n"
)

// site is a server with no workers, in this process.
type site struct {
	*server.Server
	t   *testing.T
	url string
}

func serve(t *testing.T, configure ...func(*server.Config)) *site {
	t.Helper()
	db, err := store.Open(t.Context(), testdb.SQLite(t))
	if err != nil {
		t.Fatal(err)
	}
	config := server.Config{ID: "test", DataDir: t.TempDir(), AdminToken: adminToken, WorkerToken: workerToken, NodeTimeout: time.Minute, Log: slog.New(slog.DiscardHandler)}
	for _, change := range configure {
		change(&config)
	}
	s, err := server.New(t.Context(), db, config)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- Serve(ctx, s, listener) }()
	t.Cleanup(func() {
		http.DefaultClient.CloseIdleConnections()
		stop()
		if err := <-served; err != nil {
			t.Error(err)
		}
		_ = db.Close()
	})
	return &site{s, t, "http://" + listener.Addr().String()}
}

type answer struct {
	status int
	header http.Header
	body   string
}

// call makes a request to a path below Prefix. headers are names and values in turn.
func (s *site) call(token, method, path, body string, headers ...string) answer {
	s.t.Helper()
	request, err := http.NewRequest(method, s.url+Prefix+path, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	return s.do(request)
}

func (s *site) do(request *http.Request) answer {
	s.t.Helper()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	return answer{response.StatusCode, response.Header, string(data)}
}

// want checks an answer's status, and that its body holds each text.
func (s *site) want(got answer, status int, texts ...string) answer {
	s.t.Helper()
	if got.status != status {
		s.t.Errorf("got %d, want %d: %s", got.status, status, got.body)
	}
	if status >= http.StatusBadRequest && got.header.Get("Content-Type") != problemType {
		s.t.Errorf("an error came as %s", got.header.Get("Content-Type"))
	}
	for _, text := range texts {
		if !strings.Contains(got.body, text) {
			s.t.Errorf("no %q in %s", text, got.body)
		}
	}
	return got
}

func decode[T any](s *site, got answer) (value T) {
	s.t.Helper()
	if err := json.Unmarshal([]byte(got.body), &value); err != nil {
		s.t.Fatalf("%v in %s", err, got.body)
	}
	return value
}

func (s *site) token(name string, role spec.Role) string {
	s.t.Helper()
	return decode[spec.Token](s, s.want(s.call(adminToken, "POST", "/tokens", `{"name": "`+name+`", "role": "`+string(role)+`"}`), 201)).Token
}

// client is the Go client, as the admin.
func (s *site) client() *client.Client {
	s.t.Helper()
	c, err := client.New(client.Config{Server: s.url, Token: adminToken})
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(c.Close)
	return c
}

// dial opens a websocket, which is closed at the test's end.
func (s *site) dial(path string, header http.Header) *websocket.Conn {
	s.t.Helper()
	conn, response, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(s.url, "http")+path, header)
	if err != nil {
		s.t.Fatalf("dial %s: %v", path, err)
	}
	_ = response.Body.Close()
	s.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (s *site) dialAs(token, path string) *websocket.Conn {
	s.t.Helper()
	return s.dial(path, http.Header{"Authorization": {"Bearer " + token}})
}

func (s *site) write(change func(*store.Tx) error) {
	s.t.Helper()
	if err := s.Store.Write(s.t.Context(), change); err != nil {
		s.t.Fatal(err)
	}
}
