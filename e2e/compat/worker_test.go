package compat

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"github.com/gorilla/websocket"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/spec"
	"ringside/wire"
)

const (
	spokenSpec = `{kind: command, hosts: [node-2], command: 'echo spoken; echo "{\"loss\": 1}" >>$RINGSIDE_METRICS'}`
	// anyAttempt stands for the attempt's id in what a worker said.
	anyAttempt = "ATTEMPT-ID"
)

// A line of worker-messages.jsonl is a text frame as it was sent, or a binary frame as a string in base64.
func TestAReleasesWorkerIsStillUnderstood(t *testing.T) {
	eachRelease(t, func(t *testing.T, release fixtures) {
		c := testcluster.Start(t, testcluster.Options{Workers: -1})
		run := c.Submit(spokenSpec)
		conn := dial(t, c.URL)
		hello, rest, _ := strings.Cut(string(release.read(t, "worker-messages.jsonl")), "\n")
		testcluster.Must(0, conn.WriteMessage(websocket.TextMessage, []byte(hello)))(t)
		var message wire.FromServer
		for message.Assignment == nil || len(message.Assignment.Allocations) == 0 {
			testcluster.Must(0, conn.ReadJSON(&message))(t)
		}
		attemptID := message.Assignment.Allocations[0].AttemptID

		for _, old := range release.calls(t, "worker-calls.json") {
			old.Path = strings.ReplaceAll(old.Path, anyAttempt, attemptID)
			if now := old.make(t, c.URL); now.Status != old.Status {
				t.Errorf("%s %s: status %d, was %d; %v", old.Method, old.Path, now.Status, old.Status, now.Answer)
			}
		}
		for line := range strings.Lines(rest) {
			var batch []byte
			if json.Unmarshal([]byte(line), &batch) == nil {
				sendBatch(t, conn, batch, attemptID)
				continue
			}
			testcluster.Must(0, conn.WriteMessage(websocket.TextMessage, []byte(strings.ReplaceAll(line, anyAttempt, attemptID))))(t)
		}

		c.Finish(run, spec.Succeeded)
		if got, want := c.Log(run, client.LogQuery{}), "[0] spoken\n"; got != want {
			t.Errorf("the log is %q, want %q", got, want)
		}
		if loss := c.Series(run, spec.SeriesLoss); len(loss) != 1 {
			t.Errorf("the loss is %v, want one point", loss)
		}
	})
}

// sendBatch sends a recorded batch as the given attempt's, and waits for its receipt.
// It does not use [wire.Batch], so that every other field keeps the release's bytes.
func sendBatch(t *testing.T, conn *websocket.Conn, batch []byte, attemptID string) {
	const attemptKey = 1
	var fields map[int]cbor.RawMessage
	testcluster.Must(0, cbor.Unmarshal(batch, &fields))(t)
	fields[attemptKey] = testcluster.Must(cbor.Marshal(attemptID))(t)
	testcluster.Must(0, conn.WriteMessage(websocket.BinaryMessage, testcluster.Must(cbor.Marshal(fields))(t)))(t)
	var message wire.FromServer
	for message.Receipt == nil {
		testcluster.Must(0, conn.ReadJSON(&message))(t)
	}
}

func dial(t *testing.T, url string) *websocket.Conn {
	conn, response, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(url, "http")+wire.ConnectPath, http.Header{"Authorization": {"Bearer " + testcluster.WorkerToken}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(conn.Close(), response.Body.Close()) })
	return conn
}
