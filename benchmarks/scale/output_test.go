package scale

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// BenchmarkMetricToBrowser has a rank report the time of day, 50 times a second.
func BenchmarkMetricToBrowser(b *testing.B) {
	for name, report := range map[string]string{
		"output": `echo "step $i loss $EPOCHREALTIME"`,
		"file":   `echo "{\"step\": $i, \"loss\": $EPOCHREALTIME}" >>$RINGSIDE_METRICS`,
	} {
		b.Run(name, func(b *testing.B) {
			c := testcluster.Start(b, testcluster.Options{Workers: 1})
			run := c.Submit("{kind: command, command: 'sleep 0.5; for i in $(seq 300); do %s; sleep 0.02; done'}", report)
			var delays []time.Duration
			testcluster.Must(c.Client.Follow(c.Context(), run.ID, "", client.Follower{Metrics: func(m spec.Metrics) error {
				for _, p := range m.Series[0].Points {
					delays = append(delays, time.Since(time.UnixMicro(int64(p.Value*1e6))))
				}
				return nil
			}}))(b)
			b.ReportMetric(percentile(delays, 50), "ms-median")
			b.ReportMetric(percentile(delays, 99), "ms-p99")
		})
	}
}

// BenchmarkBrowsers times posts of 100 points, 20 a second, before and after 200 browsers follow the run. One of them never reads.
func BenchmarkBrowsers(b *testing.B) {
	const browsers, posts = 200, 100
	c := testcluster.Start(b, testcluster.Options{Workers: -1})
	run := c.Submit("{kind: command, command: train}")
	var step int64
	post := func(points int) time.Duration {
		series := spec.Series{Name: "loss"}
		for range points {
			step++
			series.Points = append(series.Points, spec.Point{Step: step, Value: 1 / spec.Float(step)})
		}
		return timed(func() { testcluster.Must(0, c.Client.PostMetrics(b.Context(), run.ID, series))(b) })
	}
	measure := func(name string) {
		times := make([]time.Duration, posts)
		for i := range times {
			time.Sleep(50 * time.Millisecond)
			times[i] = post(100)
		}
		b.ReportMetric(percentile(times, 50), "ms-median-"+name)
		b.ReportMetric(percentile(times, 99), "ms-p99-"+name)
	}
	follow := func(after string) *websocket.Conn {
		conn, response, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(c.URL, "http")+"/api/v1/stream?run="+run.ID+"&after="+after,
			http.Header{"Authorization": {"Bearer " + testcluster.AdminToken}})
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = errors.Join(conn.Close(), response.Body.Close()) })
		return conn
	}
	for range 10 { // 30 MB, which is more than the stalled browser's socket holds
		post(100_000)
	}
	measure("alone")
	follow("")
	var frames atomic.Int64
	cursor := testcluster.Must(c.Client.Run(b.Context(), run.ID))(b).Cursor
	for range browsers - 1 {
		go func(conn *websocket.Conn) {
			for {
				if _, _, err := conn.NextReader(); err != nil {
					return
				}
				frames.Add(1)
			}
		}(follow(cursor))
	}
	measure("watched")
	testenv.Eventually(b, "every other browser has every frame", func() bool { return frames.Load() >= (browsers-1)*posts })
}

// BenchmarkFlood has a rank print without pause, while trivial runs come and go.
func BenchmarkFlood(b *testing.B) {
	for name, command := range map[string]string{
		"1GB-of-lines": `yes "step 1 loss 0.25 and some more words, as a script that logs too much would print" | head -c 1000000000`,
		"100MB-line":   `head -c 100000000 /dev/zero | tr "\0" x`,
		"200MB-binary": `head -c 200000000 /dev/urandom`,
	} {
		b.Run(name, func(b *testing.B) {
			c := testcluster.Start(b, testcluster.Options{Workers: 1})
			flood := c.Submit("{kind: command, command: '%s'}", command)
			var others []time.Duration
			for ; !flood.State.Ended(); flood = testcluster.Must(c.Client.Run(b.Context(), flood.ID))(b) {
				others = append(others, timed(func() { c.Finish(c.Submit("{kind: command, command: 'echo hello'}"), spec.Succeeded) }))
			}
			c.Finish(flood, spec.Succeeded)
			b.ReportMetric(peakMB(c.Server), "MB-server")
			b.ReportMetric(peakMB(c.Workers["node-1"]), "MB-worker")
			b.ReportMetric(percentile(others, 50), "ms-median-other-run")
			b.ReportMetric(percentile(others, 100), "ms-slowest-other-run")
		})
	}
}
