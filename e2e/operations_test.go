package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store"
)

func TestABackupOfALiveClusterRestoresOnEitherEngine(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{Workers: 1}, func(t *testing.T, c *testcluster.Cluster) {
		token := strings.TrimSpace(c.MustRun("token", "create", "ada"))
		trained := c.Finish(c.Submit("{kind: train, train: {model: repeated_mlp, steps: 5}}"), spec.Succeeded)
		c.AwaitLog(c.Submit("{kind: command, command: 'while :; do echo busy; sleep 0.01; done'}"), "busy", 2)
		c.MustRun("backup", "saved.db")
		saved := filepath.Join(c.Home, "saved.db")

		testdb.Each(t, func(t *testing.T, location string) {
			restored := testcluster.Start(t, testcluster.Options{Database: location, Workers: -1, BeforeStart: func(fresh *testcluster.Cluster) {
				args := []string{"restore", saved, "--data", fresh.ServerDir()}
				if store.IsPostgres(location) {
					args = append(args, "--db", location)
				}
				fresh.MustRun(args...)
				wantExit(t, fresh.Run(args...), 1, "not empty")
				wantExit(t, fresh.Run("restore", write(fresh.Machine, "junk", "junk")), 2, "is not a file that")
			}})
			if string(restored.Artifact(trained, "model.safetensors")) != string(c.Artifact(trained, "model.safetensors")) ||
				fmt.Sprint(restored.Series(trained, "loss")) != fmt.Sprint(c.Series(trained, "loss")) {
				t.Error("the run came back changed")
			}
			wantText(t, restored.Log(spec.Run{ID: "2"}, client.LogQuery{}), "busy")
			restored.StartWorker("node-9")
			run := testcluster.Must(restored.ClientFor(token).Submit(c.Context(), trained.Spec))(t)
			restored.Finish(run, spec.Succeeded)
			if run.ID != "3" || run.User != "ada" {
				t.Errorf("the next run is %+v", run)
			}
		})
	})
}

func TestRunsAreDeletedByHandOrByAgeAndChangesAreOnRecord(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{Workers: 1}, func(t *testing.T, c *testcluster.Cluster) {
		run := c.AwaitState(c.Submit("{kind: command, command: 'echo loss 1; sleep 1000'}"), spec.Running)
		wantExit(t, c.Run("rm", run.ID), 1, "cancel it first")
		wantText(t, scrape(c), `ringside_runs{state="running"} 1`, `ringside_slots{state="free"} 3`, `ringside_request_seconds_count{route="submitRun",status="201"} 1`)
		c.MustRun("cancel", run.ID)
		c.Finish(run, spec.Cancelled)
		c.MustRun("rm", run.ID)
		wantExit(t, c.Run("show", run.ID), 1, "does not exist")
		wantExit(t, c.Run("forget", "node-1"), 1, "wait until it is lost")
		c.MustRun("quota", "set", "admin", "1")
		wantText(t, c.AwaitRun(c.Submit("{kind: command, ranks_per_node: 2, command: x}"), "waits", func(run spec.Run) bool { return strings.Contains(run.Reason, "quota") }).Reason, "is 1")
		var record []string
		for _, change := range decode[spec.ChangeList](t, c.MustRun("audit", "--json")).Changes {
			record = append(record, change.User+" "+change.Action+" "+change.Target)
		}
		if got := strings.Join(record, ", "); got != "admin submitRun /runs/2, admin setQuota /quotas/admin, admin deleteRun /runs/1, admin cancelRun /runs/1/cancel, admin submitRun /runs/1" {
			t.Errorf("the record is %s", got)
		}
	})
	c := testcluster.Start(t, testcluster.Options{Workers: -1, ServerArgs: []string{"--retention", "1s"}})
	waiting := c.Submit("{kind: bench}")
	ended := c.Submit("{kind: bench}")
	c.MustRun("cancel", ended.ID)
	testenv.Eventually(t, "the run is deleted", func() bool { return c.Run("show", ended.ID).Code != 0 })
	c.MustRun("show", waiting.ID)
}

func TestTheWebhookIsSignedAndTriedAgainThroughARestart(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var secret, told string
	refused := 0
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		body, _ := io.ReadAll(r.Body)
		signature := hmac.New(sha256.New, []byte(secret))
		fmt.Fprintf(signature, "%s.%s", r.Header.Get("Ringside-Timestamp"), body)
		if r.Header.Get("Ringside-Signature") != fmt.Sprintf("sha256=%x", signature.Sum(nil)) {
			refused++
			w.WriteHeader(http.StatusForbidden)
			return
		}
		event := decode[spec.Event](t, string(body))
		told += event.Type + " " + event.Text + "\n"
	}))
	defer receiver.Close()
	locked := func(condition func() bool) func() bool {
		return func() bool {
			mu.Lock()
			defer mu.Unlock()
			return condition()
		}
	}
	c := testcluster.Start(t, testcluster.Options{Workers: 1, ServerArgs: []string{"--webhook", receiver.URL}})
	c.Finish(c.Submit("{kind: command, name: job, command: 'echo loss nan'}"), spec.Succeeded)
	c.MustRun("drain", "node-1", "--reason", "fan")
	testenv.Eventually(t, "a try is refused", locked(func() bool { return refused > 0 }))
	c.Server.Kill()
	mu.Lock()
	secret = strings.TrimSpace(readFile(t, c.ServerDir(), "webhook-secret"))
	mu.Unlock()
	c.StartServer()
	testenv.Eventually(t, "all three arrive", locked(func() bool { return strings.Count(told, "\n") == 3 }))
	wantText(t, told, "run.ended run 1 (job) succeeded", "run.nonfinite run 1 (job) went non-finite", "node.drained node-1 is drained: fan")
}

func TestAFullDiskGivesClearErrorsAndLosesNothing(t *testing.T) {
	t.Parallel()
	unshare := []string{"unshare", "--mount", "--map-root-user"}
	if exec.Command(unshare[0], append(unshare[1:], "mount", "-t", "tmpfs", "none", os.TempDir())...).Run() != nil {
		testenv.Missing(t, "the right to mount a small file system")
	}
	c := testcluster.Start(t, testcluster.Options{ServerPrefix: append(unshare, "sh", "-ec", `mkdir server; mount -t tmpfs -o size=16m none server; exec "$@"`, "sh")})
	run := startCounting(c, "squeezed")
	c.AwaitLog(run.Run, "line 2\n", 2)
	ballast := fmt.Sprintf("/proc/%d/root%s/ballast", c.Server.PID(), c.ServerDir())
	if err := os.WriteFile(ballast, make([]byte, 16<<20), 0o600); err == nil {
		t.Fatal("the disk did not fill")
	}
	if _, err := c.Client.Upload(c.Context(), strings.NewReader(strings.Repeat("x", 8<<20)), 8<<20); err == nil {
		t.Error("an upload was acknowledged")
	}
	testenv.Eventually(t, "a write says that the disk is full", func() bool {
		return strings.Contains(c.Run("quota", "set", "x", "1").Stderr, "disk of the server's database is full")
	})
	c.MustRun("ls")
	write(c.Machine, "enough", "")
	if err := os.Remove(ballast); err != nil {
		t.Fatal(err)
	}
	run.wantAllOnceAndInOrder(t, c)
	c.MustRun("backup", "every-row-can-be-read.db")
}
