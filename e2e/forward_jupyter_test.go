package e2e

import (
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// jupyterMessage is what the test needs of a message of Jupyter's protocol.
type jupyterMessage struct {
	Channel  string            `json:"channel"`
	Header   map[string]string `json:"header"`
	Parent   map[string]string `json:"parent_header"`
	Metadata struct{}          `json:"metadata"`
	Content  map[string]any    `json:"content"`
}

// runCodeInJupyter starts a real Jupyter server as a run, and has a kernel of it execute code through `forward`.
func runCodeInJupyter(t *testing.T, c *testcluster.Cluster, m *testcluster.Machine) {
	prefix := testenv.NeedDir(t, "RINGSIDE_TEST_JUPYTER", "jupyter_server and ipykernel")
	run := c.Submit("kind: command\ncommand: %q\n",
		"PATH="+prefix+"/bin:$PATH exec jupyter-server --ip=127.0.0.1 --port=$MASTER_PORT --allow-root --no-browser --IdentityProvider.token=letmein")
	c.AwaitLog(run, "Control-C", 1)
	c.AwaitState(run, spec.Running)
	port := regexp.MustCompile(`http://127\.0\.0\.1:(\d+)/`).FindStringSubmatch(c.Log(run, client.LogQuery{}))[1]
	_, address := startForward(m, run.ID, testcluster.Must(strconv.Atoi(port))(t))

	response, err := http.Post("http://"+address+"/api/kernels?token=letmein", "application/json", strings.NewReader("{}"))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	kernel := decode[struct{ ID string }](t, string(testcluster.Must(io.ReadAll(response.Body))(t)))
	dialer := websocket.Dialer{HandshakeTimeout: testenv.Patience}
	conn, upgraded, err := dialer.Dial("ws://"+address+"/api/kernels/"+kernel.ID+"/channels?token=letmein", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer upgraded.Body.Close()
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(testenv.Patience))

	err = conn.WriteJSON(jupyterMessage{
		Channel: "shell",
		Header:  map[string]string{"msg_id": "1", "msg_type": "execute_request", "session": "test", "username": "test", "version": "5.3"},
		Parent:  map[string]string{},
		Content: map[string]any{"code": "import os; print(6 * 7, 'in run', os.environ['RINGSIDE_RUN_ID'], end='')", "silent": false},
	})
	if err != nil {
		t.Fatal(err)
	}
	want := "42 in run " + run.ID
	for printed := ""; printed != want; {
		var message jupyterMessage
		if err := conn.ReadJSON(&message); err != nil {
			t.Fatalf("the kernel printed %q, want %q: %v", printed, want, err)
		}
		if message.Header["msg_type"] == "stream" {
			printed += message.Content["text"].(string)
		}
	}
	testcluster.Must(c.Client.ForceCancel(c.Context(), run.ID))(t)
	c.Finish(run, spec.Cancelled)
}
