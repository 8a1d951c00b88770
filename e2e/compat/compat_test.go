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
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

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
	trained    = spec.Run{ID: "2"} // with a checkpoint
	adopted    = spec.Run{ID: "4"} // running; it ended while its worker was away
	secretSpec = "{kind: command, secrets: [KEPT], command: 'echo length ${#KEPT}'}"
)

const secretsKey = "the-secrets-key-of-a-test"

// call is one request to the API, and its answer.
type call struct {
	Method, Path, Body string
	// Worker is the [wire.WorkerHeader] of a worker's call. Any other call is the admin's.
	Worker string `json:",omitempty"`
	Status int
	Answer any
}

func (c call) make(t *testing.T, url string) call {
	t.Helper()
	request, _ := http.NewRequest(c.Method, url+"/api/v1"+c.Path, strings.NewReader(c.Body))
	request.Header.Set("Authorization", "Bearer "+testcluster.AdminToken)
	if c.Worker != "" {
		request.Header.Set("Authorization", "Bearer "+testcluster.WorkerToken)
		request.Header.Set(wire.WorkerHeader, c.Worker)
	}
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

// fixtures is the folder of one release.
type fixtures string

func (f fixtures) has(name string) bool {
	_, err := os.Stat(filepath.Join(string(f), name))
	return err == nil
}

func (f fixtures) read(t *testing.T, name string) []byte {
	t.Helper()
	data := testcluster.Must(os.ReadFile(filepath.Join(string(f), name)))(t)
	if !strings.HasSuffix(name, ".gz") {
		return data
	}
	unzipped := testcluster.Must(gzip.NewReader(bytes.NewReader(data)))(t)
	return testcluster.Must(io.ReadAll(unzipped))(t)
}

// calls reads a file of calls. A release that made none of that kind has no such file.
func (f fixtures) calls(t *testing.T, name string) (calls []call) {
	if f.has(name) {
		testcluster.Must(0, json.Unmarshal(f.read(t, name), &calls))(t)
	}
	return calls
}

func eachRelease(t *testing.T, test func(t *testing.T, release fixtures)) {
	folders := testcluster.Must(os.ReadDir("testdata"))(t)
	if len(folders) == 0 {
		t.Fatal("testdata has no release")
	}
	for _, folder := range folders {
		t.Run(folder.Name(), func(t *testing.T) { test(t, fixtures(filepath.Join("testdata", folder.Name()))) })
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

// load starts a server on a release's data. Its SQLite file is a backup, which has the objects inside it.
func load(t *testing.T, location string, release fixtures) *testcluster.Cluster {
	var args []string
	if store.IsPostgres(location) && release.has("objects.tar.gz") {
		objects := t.TempDir()
		feed(t, release.read(t, "objects.tar.gz"), "tar", "-xC", objects)
		args = []string{"--objects", "file://" + objects}
	}
	return testcluster.Start(t, testcluster.Options{Database: location, Workers: -1, ServerArgs: args, BeforeStart: func(c *testcluster.Cluster) {
		c.Env = append(c.Env, "RINGSIDE_SECRETS_KEY="+secretsKey)
		feed(t, release.read(t, "worker.tar.gz"), "tar", "-xC", c.Home)
		if store.IsPostgres(location) {
			feed(t, release.read(t, "postgres.sql.gz"), "psql", "--quiet", "--set", "ON_ERROR_STOP=1", location)
			return
		}
		testcluster.Must(0, errors.Join(os.Mkdir(c.ServerDir(), 0o700), os.WriteFile(filepath.Join(c.ServerDir(), "ringside.db"), release.read(t, "sqlite.db.gz"), 0o600)))(t)
	}})
}

func TestAReleasesDatabaseAnswersItsCallsAndItsRunsGoOn(t *testing.T) {
	eachRelease(t, func(t *testing.T, release fixtures) {
		testdb.Each(t, func(t *testing.T, location string) {
			c := load(t, location, release)
			calls := release.calls(t, "calls.json")
			if len(calls) < 21 {
				t.Errorf("the release has %d calls, want at least the first release's 21", len(calls))
			}
			for _, old := range calls {
				now := old.make(t, c.URL)
				if lost := lacks(old.Answer, now.Answer, old.Method == http.MethodGet); now.Status != old.Status || lost != "" {
					t.Errorf("%s %s: status %d, was %d; %s", old.Method, old.Path, now.Status, old.Status, lost)
				}
			}

			wantUsageOfHistory(t, c)
			queued := testcluster.Must(c.Client.Runs(t.Context(), client.RunQuery{States: []spec.State{spec.Queued}}))(t).Runs

			c.StartWorker("node-1") // on the release's data folder, with a supervisor's folder in it
			if log := c.Log(c.Finish(adopted, spec.Succeeded), client.LogQuery{Rank: new(0)}); log != "before\nafter\n" {
				t.Errorf("the adopted run printed %q", log)
			}
			for _, run := range queued {
				c.Finish(run, spec.Succeeded)
			}
			if log := c.Log(c.Finish(c.Submit(secretSpec), spec.Succeeded), client.LogQuery{}); !strings.Contains(log, "length 8") {
				t.Errorf("with the stored secret: %q", log)
			}
			resumed := c.Finish(c.Submit(strings.Replace(string(release.read(t, "spec.yaml")), "steps: 4", "steps: 6, resume: '"+trained.ID+"'", 1)), spec.Succeeded)
			if loss := c.Series(resumed, spec.SeriesLoss); len(loss) != 2 || loss[0].Step != 5 {
				t.Errorf("from the checkpoint: %v", loss)
			}
		})
	})
}

// wantUsageOfHistory compares usage with the attempts of the release's runs, up to the start of the one that still runs.
func wantUsageOfHistory(t *testing.T, c *testcluster.Cluster) {
	until := *testcluster.Must(c.Client.Run(t.Context(), adopted.ID))(t).StartedAt
	var want, got float64
	for _, listed := range testcluster.Must(c.Client.Runs(t.Context(), client.RunQuery{}))(t).Runs {
		for _, attempt := range testcluster.Must(c.Client.Run(t.Context(), listed.ID))(t).Attempts {
			if attempt.EndedAt != nil && attempt.EndedAt.Before(until) {
				want += float64(listed.WorldSize) * attempt.EndedAt.Sub(attempt.StartedAt).Seconds()
			}
		}
	}
	query := client.UsageQuery{By: spec.UsageByNode, To: until.Format(time.RFC3339Nano)}
	for _, usage := range testcluster.Must(c.Client.Usage(t.Context(), query))(t).Usage {
		got += usage.SlotSeconds
	}
	if want == 0 || math.Abs(got-want) > 1e-6 {
		t.Errorf("usage has %v slot-seconds, and the release's attempts %v", got, want)
	}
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

func TestNoReleasedMigrationOrFlagHasChanged(t *testing.T) {
	eachRelease(t, func(t *testing.T, release fixtures) {
		for name, now := range map[string][]string{"migrations.txt": migrationSums(t), "flags.txt": commandFlags()} {
			for line := range strings.Lines(string(release.read(t, name))) {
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
