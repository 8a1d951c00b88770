// Package observe holds the histograms that show where a server's time goes.
// They belong to the process, and its /metrics route serves them.
package observe

import "github.com/prometheus/client_golang/prometheus"

// All of these are observed in seconds.
var (
	// WriterWait has one child for each path through the server: "control" and "output".
	WriterWait = prometheus.NewHistogramVec(seconds("writer_wait", "Time that a write waited for its turn, by path."), []string{"path"})
	// ControlWait and OutputWait are the children of WriterWait.
	ControlWait = WriterWait.WithLabelValues("control")
	OutputWait  = WriterWait.WithLabelValues("output")

	// IngestLag is observed once for each batch of output.
	IngestLag = prometheus.NewHistogram(seconds("ingest_lag", "Time from the arrival of a node's output to its commit."))
	// Cycle is observed only on the leader.
	Cycle = prometheus.NewHistogram(seconds("cycle", "Time that one scheduling cycle took."))
	// Verdict is observed only on the leader, and only for attempts that leave something to judge.
	Verdict = prometheus.NewHistogram(seconds("verdict", "Time from the end of an attempt's last process to its verdict."))
)

// Collectors lists all the histograms, for a registry.
func Collectors() []prometheus.Collector {
	return []prometheus.Collector{WriterWait, IngestLag, Cycle, Verdict}
}

// seconds describes a histogram whose buckets double from 0.25 ms to 33 s.
func seconds(name, help string) prometheus.HistogramOpts {
	return prometheus.HistogramOpts{
		Name:    "ringside_" + name + "_seconds",
		Help:    help,
		Buckets: prometheus.ExponentialBuckets(0.00025, 2, 18),
	}
}
