package scale

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"ringside/client"
	"ringside/internal/released"
	"ringside/internal/simfleet"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/spec"
)

// load is one case of [BenchmarkOutput].
type load struct {
	nodes                          int
	releasedServer, releasedWorker bool
	probed                         bool
}

// BenchmarkOutput has every rank of a job print a line, a progress bar and a metrics record four
// times a second. Meanwhile four users follow one rank each, and another submits trivial runs.
// In the probed case each step also has the probe's series, each node sends a summary every 2 s, and the leader judges them.
func BenchmarkOutput(b *testing.B) {
	for _, engine := range []string{"sqlite", "postgres"} {
		for _, l := range []load{
			{nodes: 32}, {nodes: 32, releasedServer: true, releasedWorker: true},
			{nodes: 205}, {nodes: 205, releasedServer: true, releasedWorker: true},
			{nodes: 512, releasedWorker: true},
			{nodes: 2048}, {nodes: 2048, releasedServer: true, releasedWorker: true},
			{nodes: 205, probed: true}, {nodes: 2048, probed: true},
		} {
			b.Run(engine+"/"+l.name(), func(b *testing.B) {
				var db database
				if engine == "postgres" {
					server := testdb.DurableServer(b)
					db = database{url: server.NewDatabase(b), pid: server.PID()}
				}
				l.measure(b, db)
			})
		}
	}
}

func (l load) name() string {
	build := "current"
	switch {
	case l.releasedServer:
		build = "released"
	case l.releasedWorker:
		build = "released-workers"
	case l.probed:
		build = "probed"
	}
	return fmt.Sprintf("%d-ranks/%s", l.nodes*gpusPerNode, build)
}

// start returns once the job's ranks are running, and silent.
func (l load) start(b *testing.B, db database) (*testcluster.Cluster, *simfleet.Fleet, spec.Run) {
	c := testcluster.Start(b, testcluster.Options{Database: db.url, Workers: -1, BeforeStart: func(c *testcluster.Cluster) {
		if l.releasedServer {
			c.Program = released.Build(b, released.Latest)
		}
	}})
	if l.releasedWorker {
		c.Program = released.Build(b, released.Latest)
	}
	c.StartWorker("spare")
	if !l.releasedServer {
		c.Program = testcluster.Program(b)
	}
	workers := simfleet.Start(c, l.nodes)
	testenv.Eventually(b, "all join", func() bool { return workers.Reconciled.Load() >= int64(l.nodes) })
	run := c.Submit("{kind: command, command: train, device: cuda, nodes: %d, ranks_per_node: %d}", l.nodes, gpusPerNode)
	awaitStarted(c, spec.Queued, spec.Starting)
	return c, workers, run
}

func (l load) measure(b *testing.B, db database) {
	const (
		followers = 4
		// leadTime lets the followers connect, and overtime lets a slow server go on for a while.
		leadTime = 2 * time.Second
		overtime = 10 * time.Second
	)
	var recordings []*recording
	if !l.releasedWorker {
		recordings = record(b, l.nodes, l.probed)
	}
	c, workers, run := l.start(b, db)
	idle := otherRuns(b.Context(), c, time.Now().Add(5*time.Second))

	j := &job{start: time.Now().Add(leadTime), nodes: l.nodes, recordings: recordings}
	end := j.start.Add(loadSeconds * time.Second)
	ctx, cancel := context.WithDeadline(b.Context(), end.Add(overtime))
	defer cancel()
	var working sync.WaitGroup
	for _, node := range workers.Nodes {
		if l.releasedWorker {
			working.Go(func() { j.sendRaw(ctx, node) })
		} else {
			working.Go(func() { j.sendBatches(ctx, b, node) })
		}
	}
	var following [followers]follower
	for i := range following {
		working.Go(func() { following[i].follow(ctx, b, c, run.ID, i*l.nodes*gpusPerNode/followers, j) })
	}
	before := db.usage(b, c)
	sleepUntil(ctx, j.start.Add(2*time.Second)) // By then every node is sending.
	busy := otherRuns(ctx, c, end)
	working.Wait()
	after := db.usage(b, c)

	// A server that keeps up works for as long as the job prints.
	seconds := float64(loadSeconds)
	if ctx.Err() != nil {
		seconds = time.Since(j.start).Seconds()
	}
	b.ReportMetric(100*float64(j.rankSteps.Load())/float64(l.nodes*gpusPerNode*loadSteps), "%-stored")
	b.ReportMetric((after.serverCPU-before.serverCPU)/seconds, "cores-server")
	b.ReportMetric((after.postgresCPU-before.postgresCPU)/seconds, "cores-postgres")
	b.ReportMetric(peakMB(c.Server), "MB-server")
	b.ReportMetric(percentile(idle, 50), "ms-other-run-idle")
	b.ReportMetric(percentile(busy, 50)/percentile(idle, 50), "x-other-run-median")
	b.ReportMetric(percentile(busy, 90)/percentile(idle, 90), "x-other-run-p90")
	b.ReportMetric(float64(after.stored-before.stored)/float64(j.rankSteps.Load()), "B/rank-step")
	b.ReportMetric(float64(after.written-before.written)/float64(j.printed.Load()), "written/printed")
	reportFollowers(b, following[:])
	if l.probed {
		reportRankTimes(b, c, run.ID, l.nodes*gpusPerNode)
	}
}

// reportRankTimes also checks that the summaries and the probe's series were stored, and that the healthy job has no warning.
func reportRankTimes(b *testing.B, c *testcluster.Cluster, runID string, worldSize int) {
	if ranks := len(testcluster.Must(c.Client.RankTimes(b.Context(), runID))(b).Ranks); ranks != worldSize {
		b.Errorf("%d ranks have times, want %d", ranks, worldSize)
	}
	query := client.MetricQuery{Names: []string{spec.SeriesCommWait}, Rank: new(worldSize - 1)}
	if series := testcluster.Must(c.Client.Metrics(b.Context(), runID, query))(b).Series; len(series) != 1 || len(series[0].Points) != loadSteps {
		b.Errorf("the last rank's comm_wait is %v, want %d points", series, loadSteps)
	}
	if warnings := testcluster.Must(c.Client.Run(b.Context(), runID))(b).Warnings; len(warnings) > 0 {
		b.Errorf("the job has the warnings %+v", warnings)
	}
	b.ReportMetric(readP99(c, "/runs/"+runID+"/rank-times"), "ms-p99-rank-times")
}

func reportFollowers(b *testing.B, following []follower) {
	var delays []time.Duration
	var moved, shown int64
	for i := range following {
		delays = slices.Concat(delays, following[i].delays)
		moved += following[i].moved.Load()
		shown += following[i].shown
	}
	b.ReportMetric(percentile(delays, 99), "ms-p99-line")
	b.ReportMetric(float64(moved)/float64(max(shown, 1)), "moved/shown")
}

// otherRuns times trivial runs on the real worker, from submission to end, until a moment. The end of ctx cuts the last one short.
func otherRuns(ctx context.Context, c *testcluster.Cluster, until time.Time) (times []time.Duration) {
	// The pause is out of step with the server's commits.
	const pause = 170 * time.Millisecond
	trivial := spec.Spec{Kind: spec.KindCommand, Command: spec.Command{Script: "true"}, Device: spec.DeviceCPU}
	for time.Now().Before(until) {
		began := time.Now()
		run, err := c.Client.Submit(ctx, trivial)
		if err == nil {
			run, err = c.Client.Wait(ctx, run.ID)
		}
		times = append(times, time.Since(began))
		if ctx.Err() == nil && (err != nil || run.State != spec.Succeeded) {
			c.T.Errorf("a trivial run is %s: %v", run.State, err)
		}
		time.Sleep(pause)
	}
	return times
}
