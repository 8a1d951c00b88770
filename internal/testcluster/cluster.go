// Package testcluster runs a real server and real workers, as processes on
// loopback, for tests to use as people do.
package testcluster

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"ringside/client"
	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store"
)

// The cluster's own tokens.
const (
	AdminToken  = "the-admin-token-of-a-test"
	WorkerToken = "the-worker-token-of-a-test"
)

// Options shapes a cluster. The zero value is two workers of four slots on SQLite.
type Options struct {
	// Database is a location from package testdb.
	Database string
	// Workers are named node-1 and up. -1 starts none.
	Workers, Slots int
	ServerArgs     []string
	// WorkerEnv is added to the environment of every worker.
	WorkerEnv []string
	// Network, if set, gives each worker a host of its own.
	Network *Network
	// ServerPrefix is a command that the server runs under.
	ServerPrefix []string
	// BeforeStart is called before the server first starts.
	BeforeStart func(*Cluster)
}

// Cluster is a server and its workers. Commands on its Machine reach it as the admin.
type Cluster struct {
	*Machine
	URL     string
	Client  *client.Client // the admin's
	Server  *Process
	Workers map[string]*Process
	// WorkerPrefix is a command that workers run under from now on.
	WorkerPrefix []string
	options      Options
}

// ForSubtest returns a copy of the cluster that fails only the subtest, and has an environment of its own.
func (c *Cluster) ForSubtest(t testing.TB) *Cluster {
	machine := *c.Machine
	machine.T = t
	machine.Env = slices.Clone(machine.Env)
	copied := *c
	copied.Machine = &machine
	return &copied
}

// Start returns once every worker is connected.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	c := &Cluster{Machine: NewMachine(t), Workers: map[string]*Process{}, options: options}
	if options.BeforeStart != nil {
		options.BeforeStart(c)
	}
	c.StartServer()
	c.Env = append(c.Env, "RINGSIDE_SERVER="+c.URL, "RINGSIDE_TOKEN="+AdminToken)
	c.Client = c.ClientFor(AdminToken)
	for i := range cmp.Or(options.Workers, 2) {
		c.StartWorker(fmt.Sprint("node-", i+1))
	}
	return c
}

// AnotherServer starts one more server with the same database and secrets key, on a machine of its own and with no workers.
func (c *Cluster) AnotherServer() *Cluster {
	options := c.options
	options.Workers = -1
	key := Must(os.ReadFile(filepath.Join(c.ServerDir(), "secrets-key")))(c.T)
	options.BeforeStart = func(other *Cluster) {
		other.Env = append(other.Env, "RINGSIDE_SECRETS_KEY="+strings.TrimSpace(string(key)))
		if c.options.BeforeStart != nil {
			c.options.BeforeStart(other)
		}
	}
	return Start(c.T, options)
}

// OnEachDatabase runs a test on a cluster over SQLite, and on one over PostgreSQL.
func OnEachDatabase(t *testing.T, options Options, test func(t *testing.T, c *Cluster)) {
	t.Helper()
	testdb.Each(t, func(t *testing.T, location string) {
		options.Database = location
		test(t, Start(t, options))
	})
}

// ServerDir is the server's data folder.
func (c *Cluster) ServerDir() string { return filepath.Join(c.Home, "server") }

// WorkerDir is a worker's data folder.
func (c *Cluster) WorkerDir(name string) string { return filepath.Join(c.Home, name) }

// StartServer starts the server, or starts it again at the same address.
func (c *Cluster) StartServer() {
	c.T.Helper()
	address := "127.0.0.1:0"
	if c.options.Network != nil {
		address = BridgeAddress + ":0"
	}
	args := []string{"server", "--data", c.ServerDir(), "--listen", cmp.Or(strings.TrimPrefix(c.URL, "http://"), address)}
	if store.IsPostgres(c.options.Database) {
		args = append(args, "--db", c.options.Database)
	}
	cmd := c.Command(append(args, c.options.ServerArgs...)...)
	cmd.Env = append(cmd.Env, "RINGSIDE_ADMIN_TOKEN="+AdminToken, "RINGSIDE_WORKER_TOKEN="+WorkerToken)
	c.Server = StartProcess(c.T, behind(cmd, c.options.ServerPrefix))
	c.URL = c.Server.Await(`listening at (\S+)\n`)[1]
}

// StartWorker starts a worker, or starts it again, and returns once it is connected.
func (c *Cluster) StartWorker(name string, args ...string) {
	c.T.Helper()
	c.StartWorkerWith(name, nil, args...)
}

// StartWorkerWith is StartWorker with more in the worker's environment.
func (c *Cluster) StartWorkerWith(name string, env []string, args ...string) {
	c.T.Helper()
	cmd := c.Command(append([]string{"worker", "--name", name, "--data", c.WorkerDir(name), "--slots", strconv.Itoa(cmp.Or(c.options.Slots, 4))}, args...)...)
	cmd.Env = slices.Concat(cmd.Env, []string{"RINGSIDE_TOKEN=" + WorkerToken}, c.options.WorkerEnv, env)
	cmd = behind(cmd, c.WorkerPrefix)
	if c.options.Network != nil {
		cmd = behind(cmd, c.options.Network.Host(name).Enter())
	}
	c.Workers[name] = StartProcess(c.T, cmd)
	c.Workers[name].Await("joined the cluster")
	c.AwaitNode(name, "is connected", func(node spec.Node) bool { return node.Connected })
}

// ClientFor is a client with another token.
func (c *Cluster) ClientFor(token string) *client.Client {
	c.T.Helper()
	made := Must(client.New(client.Config{Server: c.URL, Token: token}))(c.T)
	c.T.Cleanup(made.Close)
	return made
}

// Must ends the test if a call failed, as in Must(c.Client.Nodes(ctx))(t).
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// Context bounds a call.
func (c *Cluster) Context() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), 3*testenv.Patience)
	c.T.Cleanup(cancel)
	return ctx
}

// Submit queues a spec in YAML. Its relative paths start at the machine's home.
func (c *Cluster) Submit(text string, args ...any) spec.Run {
	c.T.Helper()
	if len(args) > 0 {
		text = fmt.Sprintf(text, args...)
	}
	doc := Must(spec.Parse([]byte(text)))(c.T)
	if err := c.Client.UploadInputs(c.Context(), doc, c.Home); err != nil {
		c.T.Fatal(err)
	}
	return Must(c.Client.Submit(c.Context(), doc.Spec))(c.T)
}

// Finish returns a run once it has ended, and ends the test unless that is in the given state.
func (c *Cluster) Finish(run spec.Run, want spec.State) spec.Run {
	c.T.Helper()
	ended, err := c.Client.Wait(c.Context(), run.ID)
	if err != nil {
		c.T.Errorf("wait for run %s: %v; these processes are left:\n%s", run.ID, err, describeProcesses(c.Processes()))
		c.T.Fatalf("its log ends:\n%s", lastOf(c.Log(run, client.LogQuery{})))
	}
	if ended.State != want {
		c.T.Fatalf("run %s %s, want %s: %s\n%s", run.ID, ended.State, want, ended.Reason, lastOf(c.Log(run, client.LogQuery{})))
	}
	return ended
}

// AwaitRun returns a run once a condition holds for it.
func (c *Cluster) AwaitRun(run spec.Run, what string, condition func(spec.Run) bool) spec.Run {
	c.T.Helper()
	ctx := c.Context()
	testenv.Eventually(c.T, "run "+run.ID+" "+what, func() bool {
		run = Must(c.Client.Run(ctx, run.ID))(c.T)
		if !condition(run) && run.State.Ended() {
			c.T.Fatalf("run %s %s before it %s: %s", run.ID, run.State, what, run.Reason)
		}
		return condition(run)
	})
	return run
}

// AwaitState returns a run once it is in a state.
func (c *Cluster) AwaitState(run spec.Run, state spec.State) spec.Run {
	c.T.Helper()
	return c.AwaitRun(run, "is "+string(state), func(run spec.Run) bool { return run.State == state })
}

// AwaitNode returns a node once a condition holds for it.
func (c *Cluster) AwaitNode(name, what string, condition func(spec.Node) bool) (found spec.Node) {
	c.T.Helper()
	ctx := c.Context()
	testenv.Eventually(c.T, name+" "+what, func() bool {
		return slices.ContainsFunc(Must(c.Client.Nodes(ctx))(c.T).Nodes, func(node spec.Node) bool {
			found = node
			return node.Name == name && condition(node)
		})
	})
	return found
}

// Log is a run's log as it stands.
func (c *Cluster) Log(run spec.Run, query client.LogQuery) string {
	c.T.Helper()
	log := Must(c.Client.Logs(c.Context(), run.ID, query))(c.T)
	defer log.Close()
	return string(Must(io.ReadAll(log))(c.T))
}

// AwaitLog returns once a run's log holds a text at least count times.
func (c *Cluster) AwaitLog(run spec.Run, text string, count int) {
	c.T.Helper()
	c.AwaitRun(run, "prints "+text, func(spec.Run) bool { return strings.Count(c.Log(run, client.LogQuery{}), text) >= count })
}

// Series is every point of one of the whole run's series, over all attempts.
func (c *Cluster) Series(run spec.Run, name string) []spec.Point {
	c.T.Helper()
	var points []spec.Point
	for _, s := range Must(c.Client.Metrics(c.Context(), run.ID, client.MetricQuery{Names: []string{name}, Rank: new(-1)}))(c.T).Series {
		points = append(points, s.Points...)
	}
	return points
}

// Artifact is the content of one of a run's artifacts.
func (c *Cluster) Artifact(run spec.Run, name string) []byte {
	c.T.Helper()
	content := Must(c.Client.Artifact(c.Context(), run.ID, name))(c.T)
	defer content.Close()
	return Must(io.ReadAll(content))(c.T)
}
