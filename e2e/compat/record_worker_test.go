//go:build record

package compat

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/gorilla/websocket"

	"ringside/api"
	"ringside/internal/testcluster"
	"ringside/spec"
	"ringside/wire"
)

// recordWorker stands between a real worker and its server for one run.
func recordWorker(t *testing.T, save func(string, []byte)) {
	c := plainCluster(t, "")
	tap := &workerTap{t: t, server: c.URL}
	between := httptest.NewServer(tap)
	defer between.Close()
	c.StartWorker("node-2", "--server", between.URL)
	c.Finish(c.Submit(spokenSpec), spec.Succeeded)
	c.Workers["node-2"].Kill()

	tap.mu.Lock()
	defer tap.mu.Unlock()
	attemptID := regexp.MustCompile(`"attempt_id":"([^"]*)"`).FindStringSubmatch(tap.messages.String())[1]
	withoutAttempt := strings.NewReplacer(attemptID, anyAttempt)
	calls := testcluster.Must(json.MarshalIndent(tap.calls, "", " "))(t)
	save("worker-calls.json", []byte(withoutAttempt.Replace(string(calls))))
	save("worker-messages.jsonl", []byte(withoutAttempt.Replace(tap.messages.String())))
}

// workerTap passes a worker's websocket messages and HTTP calls on to the server, and keeps them.
type workerTap struct {
	t        *testing.T
	server   string
	messages testcluster.Output

	mu    sync.Mutex
	calls []call
}

func (p *workerTap) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if websocket.IsWebSocketUpgrade(r) {
		worker := testcluster.Must((&websocket.Upgrader{}).Upgrade(w, r, nil))(p.t)
		server := dial(p.t, p.server)
		go forward(server, worker, io.Discard)
		forward(worker, server, &p.messages)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	body := testcluster.Must(io.ReadAll(r.Body))(p.t)
	asked := call{Method: r.Method, Path: strings.TrimPrefix(r.RequestURI, api.Prefix), Body: string(body), Worker: r.Header.Get(wire.WorkerHeader)}
	made := asked.make(p.t, p.server)
	p.calls = append(p.calls, made)
	w.WriteHeader(made.Status)
	_ = json.NewEncoder(w).Encode(made.Answer)
}

// forward copies frames until the sender hangs up, and writes each to record as a line.
func forward(from, to *websocket.Conn, record io.Writer) {
	for {
		kind, frame, err := from.ReadMessage()
		if err != nil {
			return
		}
		line := frame
		if kind == websocket.BinaryMessage {
			line, _ = json.Marshal(frame)
		}
		_, _ = record.Write(append(line, '\n'))
		_ = to.WriteMessage(kind, frame)
	}
}
