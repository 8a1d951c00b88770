package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/wire"
)

func TestRevokingATokenClosesItsSockets(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{})
	write(c.Machine, "code/file", "")
	run := c.AwaitState(c.Submit("{kind: command, hosts: [node-1], workdir: code, command: [sleep, 1000]}"), spec.Running)
	attempt := testcluster.Must(os.ReadDir(filepath.Join(c.WorkerDir("node-1"), "shares")))(t)[0].Name()
	id := func(node string) string {
		return strings.TrimSpace(readFile(t, c.WorkerDir(node), "worker-id"))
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
	t.Parallel()
	m := testcluster.NewMachine(t)
	writeCertificate(m)
	url := m.Start("server", "--data", "data", "--listen", "127.0.0.1:0", "--tls-cert", "cert.pem", "--tls-key", "key.pem").Await(`listening at (https\S+)\n`)[1]
	token := func(name string) string {
		return readFile(t, m.Home, "data", name)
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
	t.Parallel()
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root, who alone can start processes as others")
	}
	c := testcluster.Start(t, testcluster.Options{Workers: -1, ServerArgs: []string{"--shared-dir", t.TempDir()}})
	admitOtherAccounts(c.Machine)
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
	wantExit(t, as("daemon", "run", "--set", "max_restarts=1", "--", `set -e; [ -e out ] || { mkdir out; touch out/small; truncate -s 5G out/huge; exit 1; }
		echo again >>out/small; touch out/new; echo restored for $(stat -c %U out out/* $RINGSIDE_RUN_DIR)`), 0, "restored for daemon daemon daemon daemon daemon")
	wantExit(t, as("nobody", "bench", "all_reduce", "--ranks-per-node", "2", "-e", "1K"), 0, "0 OK")
	wantExit(t, as("root", "run", "--", "true"), 1, "which ranks are never given")
	wantExit(t, as("no-such-user", "run", "--", "true"), 1, "has no account")
}
