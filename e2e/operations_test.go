package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// fetch makes a GET. headers are names and values in turn.
func fetch(c *testcluster.Cluster, token, path string, headers ...string) (status int, body string) {
	request, _ := http.NewRequest(http.MethodGet, c.URL+path, nil)
	request.Header.Set("Authorization", "Bearer "+token)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		c.T.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, string(testcluster.Must(io.ReadAll(response.Body))(c.T))
}

func scrape(c *testcluster.Cluster) string {
	_, body := fetch(c, testcluster.AdminToken, "/metrics")
	return body
}

func TestABackupOfALiveClusterRestoresOnEitherEngine(t *testing.T) {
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
			if restored.Finish(run, spec.Succeeded); run.ID != "3" || run.User != "ada" {
				t.Errorf("the next run is %+v", run)
			}
		})
	})
}

func TestRunsAreDeletedByHandOrByAgeAndChangesAreOnRecord(t *testing.T) {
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
	waiting, ended := c.Submit("{kind: bench}"), c.Submit("{kind: bench}")
	c.MustRun("cancel", ended.ID)
	testenv.Eventually(t, "the run is deleted", func() bool { return c.Run("show", ended.ID).Code != 0 })
	c.MustRun("show", waiting.ID)
}

func TestTheWebhookIsSignedAndTriedAgainThroughARestart(t *testing.T) {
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
		return func() bool { mu.Lock(); defer mu.Unlock(); return condition() }
	}
	c := testcluster.Start(t, testcluster.Options{Workers: 1, ServerArgs: []string{"--webhook", receiver.URL}})
	c.Finish(c.Submit("{kind: command, name: job, command: 'echo loss nan'}"), spec.Succeeded)
	c.MustRun("drain", "node-1", "--reason", "fan")
	testenv.Eventually(t, "a try is refused", locked(func() bool { return refused > 0 }))
	c.Server.Kill()
	mu.Lock()
	secret = strings.TrimSpace(string(testcluster.Must(os.ReadFile(filepath.Join(c.ServerDir(), "webhook-secret")))(t)))
	mu.Unlock()
	c.StartServer()
	testenv.Eventually(t, "all three arrive", locked(func() bool { return strings.Count(told, "\n") == 3 }))
	wantText(t, told, "run.ended run 1 (job) succeeded", "run.nonfinite run 1 (job) went non-finite", "node.drained node-1 is drained: fan")
}

func TestRevokingATokenClosesItsSockets(t *testing.T) {
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	worker := decode[spec.Token](t, c.MustRun("token", "create", "rack-a", "--role", "worker", "--json"))
	viewer := decode[spec.Token](t, c.MustRun("token", "create", "wall", "--role", "viewer", "--json"))
	c.StartWorkerWith("node-1", []string{"RINGSIDE_TOKEN=" + worker.Token})
	run := c.Submit("{kind: command, command: 'echo up; sleep 1000'}")
	follow := c.Command("logs", "-f", run.ID)
	follow.Env = append(follow.Env, "RINGSIDE_TOKEN="+viewer.Token)
	follower := testcluster.StartProcess(t, follow)
	follower.Await("up")
	c.MustRun("token", "rm", worker.ID, viewer.ID)
	if follower.Wait() != 1 || c.Workers["node-1"].Wait() != 1 {
		t.Error("they did not fail")
	}
	c.AwaitNode("node-1", "is not connected", func(node spec.Node) bool { return !node.Connected })
	wantExit(t, c.Run("token", "rm", "1"), 1, "a server's own token")
}

func TestAWorkerReachesOnlyItsOwnAttemptsAndTheirInputs(t *testing.T) {
	c := testcluster.Start(t, testcluster.Options{})
	write(c.Machine, "code/file", "")
	run := c.AwaitState(c.Submit("{kind: command, hosts: [node-1], workdir: code, command: [sleep, 1000]}"), spec.Running)
	attempt := testcluster.Must(os.ReadDir(filepath.Join(c.WorkerDir("node-1"), "shares")))(t)[0].Name()
	id := func(node string) string {
		return strings.TrimSpace(string(testcluster.Must(os.ReadFile(filepath.Join(c.WorkerDir(node), "worker-id")))(t)))
	}
	for who, want := range map[string]int{"node-1/" + id("node-1"): 200, "node-2/" + id("node-2"): 404, "node-1/" + id("node-2"): 404, "": 404} {
		for _, path := range []string{wire.BlobPath + string(run.Spec.Workdir), wire.AttemptPath(attempt) + wire.KeysPath} {
			if status, body := fetch(c, testcluster.WorkerToken, path, wire.WorkerHeader, who); status != want {
				t.Errorf("%s as %q: %d %s", path, who, status, body)
			}
		}
	}
}

func TestTLSAndLogin(t *testing.T) {
	sample := httptest.NewTLSServer(nil) // for its certificate, which is good for 127.0.0.1
	defer sample.Close()
	m := testcluster.NewMachine(t)
	key := testcluster.Must(x509.MarshalPKCS8PrivateKey(sample.TLS.Certificates[0].PrivateKey))(t)
	write(m, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	write(m, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: sample.Certificate().Raw})))
	url := m.Start("server", "--data", "data", "--listen", "127.0.0.1:0", "--tls-cert", "cert.pem", "--tls-key", "key.pem").Await(`listening at (https\S+)\n`)[1]
	token := func(name string) string {
		return string(testcluster.Must(os.ReadFile(filepath.Join(m.Home, "data", name)))(t))
	}

	wantExit(t, m.Run("nodes", "--server", url), 1, "RINGSIDE_CA")
	login := m.Command("login", url, "--ca", "cert.pem")
	login.Stdin = strings.NewReader(token("admin-token"))
	wantText(t, string(testcluster.Must(login.Output())(t)), "as admin")
	worker := m.Command("worker", "--server", url, "--ca", "cert.pem", "--name", "node-1")
	worker.Env = append(worker.Env, "RINGSIDE_TOKEN="+token("worker-token"))
	testcluster.StartProcess(t, worker)
	write(m, "code/file", "over TLS")
	wantText(t, m.MustRun("run", "--workdir", "code", "--", "cat", "file"), "over TLS")
}

func TestRanksRunAsTheirOwnerAndNeverAsRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root, who alone can start processes as others")
	}
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	if err := errors.Join(os.Chmod(c.Home, 0o711), os.Chmod(filepath.Dir(c.Home), 0o711)); err != nil {
		t.Fatal(err)
	}
	c.StartWorker("node-1", "--run-as", "owner")
	as := func(user string, args ...string) testcluster.Result {
		m := *c.Machine
		m.Env = append(slices.Clone(m.Env), "RINGSIDE_TOKEN="+strings.TrimSpace(c.MustRun("token", "create", user)))
		return m.Run(args...)
	}
	write(c.Machine, "code/file", "")
	wantExit(t, as("daemon", "run", "--workdir", "code", "--", `set -e; echo $(id -un) $(id -Gn) $HOME >/dev/stderr; rm file; cat $RINGSIDE_HOSTFILE
		echo '{"loss": 1}' >>$RINGSIDE_METRICS; echo kept >$RINGSIDE_ARTIFACTS/out; ! cat ../journal ../../../worker-id`), 0, "daemon daemon /usr/sbin", "worker-id: Permission denied")
	wantText(t, string(c.Artifact(spec.Run{ID: "1"}, "out")), "kept")
	wantExit(t, as("nobody", "bench", "all_reduce", "--ranks-per-node", "2", "-e", "1K"), 0, "0 OK")
	wantExit(t, as("root", "run", "--", "true"), 1, "which ranks are never given")
	wantExit(t, as("no-such-user", "run", "--", "true"), 1, "has no account")
}

func TestAFullDiskGivesClearErrorsAndLosesNothing(t *testing.T) {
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

func TestAPreemptedRunGetsItsGraceAndRunsAgainWithoutSpendingARestart(t *testing.T) {
	testcluster.OnEachDatabase(t, testcluster.Options{Workers: 1, Slots: 1}, func(t *testing.T, c *testcluster.Cluster) {
		low := c.Submit(`{kind: command, preemptible: true, command: 'trap "echo saved; exit" TERM; echo working; [ $RINGSIDE_ATTEMPT = 2 ] || sleep 1000'}`)
		c.AwaitLog(low, "working", 1)
		high := c.Finish(c.Submit("{kind: command, priority: 1, command: 'true'}"), spec.Succeeded)
		low = c.Finish(low, spec.Succeeded)
		wantText(t, low.Attempts[0].Reason+c.Log(low, client.LogQuery{Attempt: 1}), "preempted by run "+high.ID, "saved")
	})
}
