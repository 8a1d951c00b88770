// Package compat shows that what each release stored and spoke still works. A folder of
// testdata is one release's, and never changes once that release is out.
package compat

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"ringside/cli"
	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/migrations"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// The runs in a release's database.
var (
	trained  = spec.Run{ID: "2"} // with a checkpoint
	adopted  = spec.Run{ID: "4"} // running; it ended while its worker was away
	secretly = "{kind: command, secrets: [KEPT], command: 'echo length ${#KEPT}'}"
)

const (
	secretsKey = "the-secrets-key-of-a-test"
	spokenSpec = `{kind: command, hosts: [node-2], command: 'echo spoken; echo "{\"loss\": 1}" >>$RINGSIDE_METRICS'}`
)

// call is one request to the API, and its answer.
type call struct {
	Method, Path, Body string
	Status             int
	Answer             any
}

func (c call) make(t *testing.T, url string) call {
	t.Helper()
	request, _ := http.NewRequest(c.Method, url+"/api/v1"+c.Path, strings.NewReader(c.Body))
	request.Header.Set("Authorization", "Bearer "+testcluster.AdminToken)
	response := testcluster.Must(http.DefaultClient.Do(request))(t) //nolint:bodyclose // it is closed below
	defer response.Body.Close()
	answer := testcluster.Must(io.ReadAll(response.Body))(t)
	c.Status = response.StatusCode
	c.Answer = nil
	if json.Unmarshal(answer, &c.Answer) != nil {
		c.Answer = string(answer)
	}
	return c
}

func eachRelease(t *testing.T, test func(t *testing.T, read func(name string) []byte)) {
	releases := testcluster.Must(os.ReadDir("testdata"))(t)
	if len(releases) == 0 {
		t.Fatal("testdata has no release")
	}
	for _, release := range releases {
		t.Run(release.Name(), func(t *testing.T) {
			test(t, func(name string) []byte {
				data := testcluster.Must(os.ReadFile(filepath.Join("testdata", release.Name(), name)))(t)
				if strings.HasSuffix(name, ".gz") {
					return testcluster.Must(io.ReadAll(testcluster.Must(gzip.NewReader(bytes.NewReader(data)))(t)))(t)
				}
				return data
			})
		})
	}
}

func feed(t *testing.T, input []byte, args ...string) {
	t.Helper()
	cmd := exec.Command(testenv.NeedTool(t, args[0]), args[1:]...)
	cmd.Stdin = bytes.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", args, err, output)
	}
}

func load(t *testing.T, location string, read func(string) []byte) *testcluster.Cluster {
	return testcluster.Start(t, testcluster.Options{Database: location, Workers: -1, BeforeStart: func(c *testcluster.Cluster) {
		c.Env = append(c.Env, "RINGSIDE_SECRETS_KEY="+secretsKey)
		feed(t, read("worker.tar.gz"), "tar", "-xC", c.Home)
		if store.IsPostgres(location) {
			feed(t, read("postgres.sql.gz"), "psql", "--quiet", "--set", "ON_ERROR_STOP=1", location)
			return
		}
		testcluster.Must(0, errors.Join(os.Mkdir(c.ServerDir(), 0o700), os.WriteFile(filepath.Join(c.ServerDir(), "ringside.db"), read("sqlite.db.gz"), 0o600)))(t)
	}})
}

func TestAReleasesDatabaseAnswersItsCallsAndItsRunsGoOn(t *testing.T) {
	eachRelease(t, func(t *testing.T, read func(string) []byte) {
		testdb.Each(t, func(t *testing.T, location string) {
			c := load(t, location, read)
			var calls []call
			testcluster.Must(0, json.Unmarshal(read("calls.json"), &calls))(t)
			if len(calls) < 21 {
				t.Errorf("the release has %d calls, want at least the first release's 21", len(calls))
			}
			for _, old := range calls {
				now := old.make(t, c.URL)
				if lost := lacks(old.Answer, now.Answer, old.Method == http.MethodGet); now.Status != old.Status || lost != "" {
					t.Errorf("%s %s: status %d, was %d; %s", old.Method, old.Path, now.Status, old.Status, lost)
				}
			}

			c.StartWorker("node-1") // on the release's data folder, with a supervisor's folder in it
			if log := c.Log(c.Finish(adopted, spec.Succeeded), client.LogQuery{Rank: new(0)}); log != "before\nafter\n" {
				t.Errorf("the adopted run printed %q", log)
			}
			if log := c.Log(c.Finish(c.Submit(secretly), spec.Succeeded), client.LogQuery{}); !strings.Contains(log, "length 8") {
				t.Errorf("with the stored secret: %q", log)
			}
			resumed := c.Finish(c.Submit(strings.Replace(string(read("spec.yaml")), "steps: 4", "steps: 6, resume: '"+trained.ID+"'", 1)), spec.Succeeded)
			if loss := c.Series(resumed, spec.SeriesLoss); len(loss) != 2 || loss[0].Step != 5 {
				t.Errorf("from the checkpoint: %v", loss)
			}
		})
	})
}

// volatile has the keys whose values follow from when a call is made.
var volatile = []string{"cursor", "connected", "last_seen"}

// lacks describes a key of the old answer that the new one has lost, or is empty. If exact, a changed value counts too.
func lacks(old, now any, exact bool) string {
	switch old := old.(type) {
	case map[string]any:
		now, _ := now.(map[string]any)
		for key, value := range old {
			if _, kept := now[key]; !kept {
				return key + " is gone"
			}
			if lost := lacks(value, now[key], exact && !slices.Contains(volatile, key)); lost != "" {
				return key + ": " + lost
			}
		}
	case []any:
		now, _ := now.([]any)
		if len(now) < len(old) {
			return fmt.Sprintf("has %d entries, and had %d", len(now), len(old))
		}
		for i := range old {
			if lost := lacks(old[i], now[i], exact); lost != "" {
				return fmt.Sprint(i, ": ", lost)
			}
		}
	default:
		if exact && old != now || old != nil && fmt.Sprintf("%T", old) != fmt.Sprintf("%T", now) {
			return fmt.Sprintf("is %v, and was %v", now, old)
		}
	}
	return ""
}

func TestAReleasesWorkerIsStillUnderstood(t *testing.T) {
	eachRelease(t, func(t *testing.T, read func(string) []byte) {
		c := testcluster.Start(t, testcluster.Options{Workers: -1})
		run := c.Submit(spokenSpec)
		conn := dial(t, c.URL)
		hello, rest, _ := strings.Cut(string(read("worker-messages.jsonl")), "\n")
		testcluster.Must(0, conn.WriteMessage(websocket.TextMessage, []byte(hello)))(t)
		var message wire.FromServer
		for message.Assignment == nil || len(message.Assignment.Allocations) == 0 {
			testcluster.Must(0, conn.ReadJSON(&message))(t)
		}
		for line := range strings.Lines(strings.ReplaceAll(rest, "ATTEMPT-ID", message.Assignment.Allocations[0].AttemptID)) {
			testcluster.Must(0, conn.WriteMessage(websocket.TextMessage, []byte(line)))(t)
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

func dial(t *testing.T, url string) *websocket.Conn {
	conn, response, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(url, "http")+wire.ConnectPath, http.Header{"Authorization": {"Bearer " + testcluster.WorkerToken}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(conn.Close(), response.Body.Close()) })
	return conn
}

func TestNoReleasedMigrationOrFlagHasChanged(t *testing.T) {
	eachRelease(t, func(t *testing.T, read func(string) []byte) {
		for name, now := range map[string][]string{"migrations.txt": migrationSums(t), "flags.txt": commandFlags()} {
			for line := range strings.Lines(string(read(name))) {
				if !slices.Contains(now, strings.TrimSpace(line)) {
					t.Errorf("%s: this is changed or gone: %s", name, line)
				}
			}
		}
	})
}

func migrationSums(t *testing.T) (sums []string) {
	for _, name := range testcluster.Must(fs.Glob(migrations.Files, "*/*.sql"))(t) {
		sums = append(sums, fmt.Sprintf("%x %s", sha256.Sum256(testcluster.Must(fs.ReadFile(migrations.Files, name))(t)), name))
	}
	return sums
}

// commandFlags has each command, alone and with each of its flags.
func commandFlags() (lines []string) {
	for _, section := range strings.Split(cli.Reference(), "\n## ")[1:] {
		command, _, _ := strings.Cut(section, "\n")
		lines = append(lines, command)
		for _, flag := range regexp.MustCompile(`(?m)^ +((?:-\w, )?--[\w-]+)`).FindAllStringSubmatch(section, -1) {
			lines = append(lines, command+" "+flag[1])
		}
	}
	return lines
}
