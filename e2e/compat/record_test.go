//go:build record

package compat

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ringside/api"
	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/spec"
)

var releaseName = flag.String("release", "", "the folder of testdata to make")

const trainingSpec = `kind: train
ranks_per_node: 2
train: {model: repeated_mlp, steps: 4, zero: 1, checkpoint_every: 2, optimizer: {name: adam, lr: 0.01}}
expect:
  - metric: {name: loss, max: 10}
`

// TestRecord makes a release's fixtures: go test -tags record ./e2e/compat -run Record -release NAME
func TestRecord(t *testing.T) {
	testcluster.Must(0, errors.Join(os.MkdirAll("testdata", 0o755), os.Mkdir(filepath.Join("testdata", *releaseName), 0o755)))(t)
	save := func(name string, data []byte) {
		if strings.HasSuffix(name, ".gz") {
			var packed bytes.Buffer
			zipped := gzip.NewWriter(&packed)
			_, _ = zipped.Write(data)
			zipped.Close()
			data = packed.Bytes()
		}
		testcluster.Must(0, os.WriteFile(filepath.Join("testdata", *releaseName, name), data, 0o644))(t)
	}
	save("spec.yaml", []byte(trainingSpec))
	save("openapi.json.gz", testcluster.Must(api.OpenAPI())(t))
	save("migrations.txt", []byte(strings.Join(migrationSums(t), "\n")+"\n"))
	save("flags.txt", []byte(strings.Join(commandFlags(), "\n")+"\n"))
	recordWorker(t, save)
	recordCluster(t, save)
}

// plainCluster keeps the recorder's own variables out of the fixtures.
func plainCluster(t *testing.T, database string, serverArgs ...string) *testcluster.Cluster {
	return testcluster.Start(t, testcluster.Options{Database: database, Workers: -1, ServerArgs: serverArgs, BeforeStart: func(c *testcluster.Cluster) {
		c.Env = slices.DeleteFunc(c.Env, func(entry string) bool { return !strings.HasPrefix(entry, "TEST_MACHINE=") })
		c.Env = append(c.Env, "PATH=/usr/bin:/bin", "CUDA_VISIBLE_DEVICES=", "RINGSIDE_SECRETS_KEY="+secretsKey)
	}})
}

func recordCluster(t *testing.T, save func(string, []byte)) {
	database := testdb.Postgres(t)
	objects := t.TempDir()
	c := plainCluster(t, database, "--objects", "file://"+objects)
	c.StartWorker("node-1", "--label", "rack=a")
	testcluster.Must(c.Client.SetSecret(c.Context(), "KEPT", "a secret"))(t)
	c.Finish(c.Submit("{kind: bench, ranks_per_node: 2, bench: {min_bytes: 8, max_bytes: 16, factor: 2}}"), spec.Succeeded)
	c.Finish(c.Submit(trainingSpec), spec.Succeeded)
	c.Finish(c.Submit("{kind: command, command: 'echo loss nan; echo kept >$RINGSIDE_ARTIFACTS/file; echo CUDA out of memory; exit 3'}"), spec.Failed)
	run := c.AwaitState(c.Submit("{kind: command, command: 'echo before; until [ -e go ]; do sleep 0.02; done; echo after'}"), spec.Running)
	c.AwaitLog(run, "before", 1)
	teamsReads := recordTeamsWork(t, c)
	c.Workers["node-1"].Kill()
	c.AwaitNode("node-1", "is away", func(node spec.Node) bool { return !node.Connected })
	allocation := testcluster.Must(filepath.Glob(filepath.Join(c.WorkerDir("node-1"), "shares", run.ID+"-*")))(t)[0]
	testcluster.Must(0, os.WriteFile(filepath.Join(allocation, "work/go"), nil, 0o600))(t)
	testenv.Eventually(t, "only the server is left", func() bool { return len(c.Processes()) == 1 })

	save("worker.tar.gz", testcluster.Must(exec.Command("tar", "--exclude=__pycache__", "-cC", c.Home, "node-1").Output())(t))
	save("postgres.sql.gz", testcluster.Must(exec.Command("pg_dump", "--no-owner", "--exclude-table-data=servers", database).Output())(t))
	save("objects.tar.gz", testcluster.Must(exec.Command("tar", "-cC", objects, ".").Output())(t))
	var backup bytes.Buffer
	testcluster.Must(0, c.Client.Backup(c.Context(), &backup))(t)
	save("sqlite.db.gz", backup.Bytes())

	save("calls.json", recordCalls(t, c, teamsReads))
}

// recordCalls makes the reads first, so that each is of the stored data alone.
func recordCalls(t *testing.T, c *testcluster.Cluster, reads []string) []byte {
	runs := testcluster.Must(c.Client.Runs(t.Context(), client.RunQuery{}))(t).Runs
	next := fmt.Sprint("/runs/", len(runs)+1)
	var calls []call
	for _, line := range append(reads,
		"GET /runs", "GET /runs/1", "GET /runs/2", "GET /runs/3", "GET /runs/1/sweeps", "GET /runs/2/metrics", "GET /runs/2/metrics?name=loss&max_points=2",
		"GET /runs/3/metrics", "GET /runs/3/logs?rank=0", "GET /runs/2/artifacts", "GET /runs/3/artifacts/file", "GET /nodes", "GET /secrets",
		`POST /runs {"kind": "bench", "nodes": 9}`, "POST "+next+`/metrics {"series": [{"name": "loss", "points": [[1, "NaN"]]}]}`, "POST "+next+"/cancel",
		`POST /runs {"kind": "bench", "node": 2}`, "POST /blobs content", `POST /tokens {"name": "ada", "role": "member"}`,
		"POST /nodes/node-1/drain", "POST /nodes/node-1/resume",
	) {
		words := append(strings.SplitN(line, " ", 3), "")
		made := call{Method: words[0], Path: words[1], Body: words[2]}.make(t, c.URL)
		if made.Method == http.MethodGet && made.Status != http.StatusOK {
			t.Errorf("%s gives %d: %v", line, made.Status, made.Answer)
		}
		calls = append(calls, made)
	}
	return regexp.MustCompile(`rs_\w+`).ReplaceAll(testcluster.Must(json.MarshalIndent(calls, "", " "))(t), []byte("TOKEN"))
}
