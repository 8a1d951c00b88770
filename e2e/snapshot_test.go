package e2e

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/wire"
)

func TestARunResumesFromItsCheckpointAfterTheNodeThatSavedItDies(t *testing.T) {
	t.Parallel() // it mostly waits
	c := testcluster.Start(t, testcluster.Options{Workers: -1, ServerArgs: []string{"--node-timeout", "2s"}})
	var snapshots, sentAtTheEnd atomic.Int32
	startWorkerBehindProxy(t, c, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, wire.KeptPath) {
			sentAtTheEnd.Add(1)
		}
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, wire.SnapshotPath) {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			if bytes.Contains(body, []byte(`"latest"`)) {
				defer snapshots.Add(1)
			}
		}
		server.ServeHTTP(w, r)
	})
	wait, open := latch(c.Machine, "end")
	write(c.Machine, "job.sh", `
[ $RINGSIDE_ATTEMPT = 1 ] || exec cat $(cat latest)/model
exec 3>train.log
echo started >&3
mkdir checkpoint-5
echo weights >checkpoint-5/model
echo checkpoint-5 >latest
`+wait)
	// Each run has a log open. One ends by itself, and the other dies with its node.
	lucky := c.Submit("{kind: command, max_restarts: 1, command: bash ~/job.sh}")
	run := c.Submit("{kind: command, max_restarts: 1, command: 'bash ~/job.sh && if [ $RINGSIDE_ATTEMPT = 1 ]; then sleep 1000; fi'}")
	testenv.Eventually(t, "both runs have a snapshot", func() bool { return snapshots.Load() >= 2 })
	open()
	wantArtifacts(t, c, c.Finish(lucky, spec.Succeeded), map[string]string{"workdir/checkpoint-5/model": "weights", "workdir/latest": "checkpoint-5", "workdir/train.log": "started"})
	if sent := sentAtTheEnd.Load(); sent != 1 {
		t.Errorf("%d files were sent at the attempt's end, want only its log", sent)
	}

	c.Workers["node-1"].Kill()
	for _, pid := range c.Processes() {
		if pid != c.Server.PID() {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended
		}
	}
	c.StartWorker("node-2")
	run = c.Finish(run, spec.Succeeded)
	wantText(t, c.Log(run, client.LogQuery{Attempt: 2}), "weights")
	wantText(t, string(c.Artifact(run, "workdir/checkpoint-5/model")), "weights")
}
