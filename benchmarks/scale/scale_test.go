// Package scale measures one server under load. It has only benchmarks, each of which runs once:
//
//	go test ./benchmarks/scale -bench . -benchtime 1x
package scale

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ringside/client"
	"ringside/internal/simfleet"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store"
)

const gpusPerNode = simfleet.GPUsPerNode

func TestMain(m *testing.M) { testdb.Main(m) }

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

// percentile is in milliseconds.
func percentile(times []time.Duration, percent int) float64 {
	slices.Sort(times)
	return times[(len(times)-1)*percent/100].Seconds() * 1000
}

// peakMB is the most resident memory that a process has had.
func peakMB(p *testcluster.Process) (mb float64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(peak, &mb)
	return mb * 1024 / 1e6
}

// awaitStarted does not read the run itself, which with all its ranks would load the server.
func awaitStarted(c *testcluster.Cluster, states ...spec.State) {
	for len(testcluster.Must(c.Client.Runs(c.Context(), client.RunQuery{States: states, Limit: 1}))(c.T).Runs) > 0 {
		time.Sleep(20 * time.Millisecond)
	}
}

func BenchmarkCluster(b *testing.B) {
	for _, size := range []struct{ nodes, queued int }{{205, 1000}, {2048, 10_000}} {
		b.Run(fmt.Sprint(size.nodes, "-nodes"), func(b *testing.B) {
			c := testcluster.Start(b, testcluster.Options{Workers: -1})
			var workers *simfleet.Fleet
			joined := func(times int) {
				testenv.Eventually(b, "all join", func() bool { return workers.Reconciled.Load() >= int64(times*size.nodes) })
			}
			b.ReportMetric(timed(func() {
				workers = simfleet.Start(c, size.nodes)
				joined(1)
			}).Seconds(), "s-to-join")

			var whole spec.Run
			b.ReportMetric(timed(func() {
				whole = c.Submit("{kind: command, command: train, nodes: %d, ranks_per_node: %d}", size.nodes, gpusPerNode)
				awaitStarted(c, spec.Queued, spec.Starting)
			}).Seconds(), "s-to-start")
			b.ReportMetric(timed(func() { queue(c, size.queued) }).Seconds(), "s-to-queue")
			measureReads(b, c)

			peak := peakMB(c.Server)
			c.Server.Kill()
			b.ReportMetric(timed(func() {
				c.StartServer()
				joined(2)
			}).Seconds(), "s-to-rejoin")
			c.AwaitState(whole, spec.Running)
			if count(c, spec.Queued) != size.queued {
				b.Errorf("%d runs are queued after the restart", count(c, spec.Queued))
			}
			b.ReportMetric(max(peak, peakMB(c.Server)), "MB-peak")
		})
	}
}

func queue(c *testcluster.Cluster, runs int) {
	const clients = 8
	var submitting sync.WaitGroup
	for i := range clients {
		submitting.Go(func() {
			for n := i; n < runs; n += clients {
				job := spec.Spec{Kind: spec.KindCommand, Command: spec.Command{Script: "train"}, Nodes: 1 << (n % 5), RanksPerNode: 1 << (n % 4), Priority: n % 3}
				if _, err := c.Client.Submit(c.T.Context(), job); err != nil {
					c.T.Error(err)
				}
			}
		})
	}
	submitting.Wait()
}

func count(c *testcluster.Cluster, state spec.State) (runs int) {
	for cursor := ""; ; {
		page := testcluster.Must(c.Client.Runs(c.Context(), client.RunQuery{States: []spec.State{state}, Limit: 5000, Cursor: cursor}))(c.T)
		runs += len(page.Runs)
		cursor = page.Next
		if cursor == "" {
			return runs
		}
	}
}

func measureReads(b *testing.B, c *testcluster.Cluster) {
	for name, path := range map[string]string{"runs": "/runs", "run": "/runs/2", "nodes": "/nodes", "largest-run": "/runs/1"} {
		b.ReportMetric(readP99(c, path), "ms-p99-"+name)
	}
}

// call reads the whole answer to a request, but does not decode it.
func call(c *testcluster.Cluster, token, method, path, body string, wantStatus int) {
	request, _ := http.NewRequest(method, c.URL+"/api/v1"+path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil || response.StatusCode != wantStatus {
		c.T.Fatalf("%s: %v, %v", path, response, err)
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
}

func readP99(c *testcluster.Cluster, path string) float64 {
	times := make([]time.Duration, 101)
	for i := range times {
		times[i] = timed(func() { call(c, testcluster.AdminToken, http.MethodGet, path, "", http.StatusOK) })
	}
	return percentile(times, 99)
}

func BenchmarkHistory(b *testing.B) {
	const runs = 100_000
	job := testcluster.Must(spec.Parse([]byte("{kind: command, command: train}")))(b).Spec
	c := testcluster.Start(b, testcluster.Options{Workers: -1, BeforeStart: func(c *testcluster.Cluster) {
		_ = os.Mkdir(c.ServerDir(), 0o700) // opening says if this failed
		db := testcluster.Must(store.Open(b.Context(), filepath.Join(c.ServerDir(), "ringside.db")))(b)
		defer db.Close()
		testcluster.Must(0, db.Write(b.Context(), func(tx *store.Tx) error {
			for i := range runs {
				state := spec.Succeeded
				if i%1000 == 0 {
					state = spec.Failed
				}
				if err := tx.AddRun(&store.Run{Name: fmt.Sprint("run ", i), Kind: job.Kind, UserName: "admin", State: state, EndedAt: &tx.Now, Spec: job}); err != nil {
					return err
				}
			}
			return nil
		}))(b)
	}})
	for name, path := range map[string]string{"newest": "/runs", "oldest": "/runs?cursor=200", "failed": "/runs?state=failed", "ended": "/runs?state=failed,succeeded"} {
		b.ReportMetric(readP99(c, path), "ms-p99-"+name)
	}
}

func BenchmarkTakeover(b *testing.B) {
	first := testcluster.Start(b, testcluster.Options{Database: testdb.Postgres(b), Workers: -1})
	second := first.AnotherServer()
	second.StartWorker("node-1")
	first.Server.Kill()
	b.ReportMetric(timed(func() { second.Finish(second.Submit("{kind: command, command: 'true'}"), spec.Succeeded) }).Seconds(), "s-to-next-run")
}
