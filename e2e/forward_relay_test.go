package e2e

import (
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv/testdb"
	"ringside/spec"
)

// Two servers have TLS and one PostgreSQL. The worker's first connection goes to one of them,
// and all later ones to the other, as a load balancer may have it. Clients call the other too.
func TestForwardThroughAnotherServerWithTLS(t *testing.T) {
	t.Parallel()
	database := testdb.Postgres(t)
	m := testcluster.NewMachine(t)
	ca, trust := writeCertificate(m)
	m.Env = append(m.Env, "RINGSIDE_ADMIN_TOKEN="+testcluster.AdminToken, "RINGSIDE_WORKER_TOKEN="+testcluster.WorkerToken, "RINGSIDE_CA="+ca)
	startServer := func(name string) string {
		server := m.Start("server", "--data", name, "--db", database, "--listen", "127.0.0.1:0", "--tls-cert", "cert.pem", "--tls-key", "key.pem")
		return server.Await(`listening at https://(\S+)\n`)[1]
	}
	holder := startServer("holder")
	other := startServer("other")
	m.Env = append(m.Env, "RINGSIDE_SERVER=https://"+other)

	var connections atomic.Int64
	balancer := serveTCP(t, "127.0.0.1", func(conn *net.TCPConn) {
		address := other
		if connections.Add(1) == 1 {
			address = holder
		}
		server, err := net.Dial("tcp", address)
		if err != nil {
			return
		}
		go func() {
			defer server.Close()
			_, _ = io.Copy(server, conn)
		}()
		_, _ = io.Copy(conn, server)
	})
	worker := m.Command("worker", "--server", fmt.Sprint("https://127.0.0.1:", balancer), "--name", "node-1")
	worker.Env = append(worker.Env, "RINGSIDE_TOKEN="+testcluster.WorkerToken)
	testcluster.StartProcess(t, worker).Await("joined the cluster")
	if n := connections.Load(); n != 1 {
		t.Errorf("an idle worker made %d connections, want 1", n)
	}

	clientFor := func(token string) *client.Client {
		made := testcluster.Must(client.New(client.Config{Server: "https://" + other, Token: token, TLS: trust}))(t)
		t.Cleanup(made.Close)
		return made
	}
	admin := clientFor(testcluster.AdminToken)
	token := testcluster.Must(admin.CreateToken(t.Context(), spec.Identity{Name: "ada", Role: spec.RoleMember}))(t)
	ada := &testcluster.Cluster{Machine: m, Client: clientFor(token.Token)}
	m.Env = append(m.Env, "RINGSIDE_TOKEN="+token.Token)
	run := ada.AwaitState(ada.Submit(idleSpec), spec.Running)

	echo := serveTCP(t, "127.0.0.1", echoThenSign)
	forward, address := startForward(m, run.ID, echo)
	wantEcho(t, address, 8<<20)
	changes := fmt.Sprint(testcluster.Must(admin.Audit(t.Context(), 100, ""))(t))
	if n := strings.Count(changes, "ada forward"); n != 1 {
		t.Errorf("one connection was audited %d times: %s", n, changes)
	}

	held := openForward(t, ada.Client, run, echo)
	if err := admin.RevokeToken(t.Context(), token.ID); err != nil {
		t.Fatal(err)
	}
	wantClosed(t, held, "the token was revoked")
	wantExit(t, testcluster.Result{Code: forward.Wait(), Stderr: forward.Stderr.String()}, 1, "is not valid")
}
