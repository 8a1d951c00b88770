package api

import (
	"context"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"ringside/internal/observe"
	"ringside/server"
	"ringside/spec"
	"ringside/store"
)

func (e *edge) addPrometheusRoute() {
	e.requests = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "ringside_request_seconds",
		Help:    "Time to answer a request, by route and status.",
		Buckets: prometheus.ExponentialBuckets(0.001, 4, 8),
	}, []string{"route", "status"})
	registry := prometheus.NewRegistry()
	registry.MustRegister(e.requests, clusterCollector{e.server})
	registry.MustRegister(observe.Collectors()...)
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	e.GET("/metrics", func(c *gin.Context) {
		if e.admit(c, policy{roles: readers}) {
			handler.ServeHTTP(c.Writer, c.Request)
		}
	})
}

func (e *edge) observe(c *gin.Context, routeID string, began time.Time) {
	if !c.IsWebsocket() {
		e.requests.WithLabelValues(routeID, strconv.Itoa(c.Writer.Status())).Observe(time.Since(began).Seconds())
	}
}

var (
	leaderGauge     = prometheus.NewDesc("ringside_leader", "Whether this server schedules.", nil, nil)
	databaseUpGauge = prometheus.NewDesc("ringside_database_up", "Whether the database answers.", nil, nil)
	queueAgeGauge   = prometheus.NewDesc("ringside_queue_age_seconds", "The longest that any queued run has waited since it was queued.", nil, nil)
	runsGauge       = prometheus.NewDesc("ringside_runs", "Stored runs, by state.", []string{"state"}, nil)
	nodesGauge      = prometheus.NewDesc("ringside_nodes", "Nodes, by state.", []string{"state"}, nil)
	slotsGauge      = prometheus.NewDesc("ringside_slots", "Slots, by state.", []string{"state"}, nil)
)

// clusterCollector reads the database at each scrape, so every server gives the same figures.
type clusterCollector struct{ server *server.Server }

// Describe sends nothing, which leaves the registry to check what is collected.
func (clusterCollector) Describe(chan<- *prometheus.Desc) {}

func (c clusterCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	out <- flagGauge(leaderGauge, c.server.Member.Leads())
	runsErr := c.collectRuns(ctx, out)
	nodesErr := c.collectNodes(ctx, out)
	out <- flagGauge(databaseUpGauge, runsErr == nil && nodesErr == nil)
}

func (c clusterCollector) collectRuns(ctx context.Context, out chan<- prometheus.Metric) error {
	db := c.server.Store
	counts, err := store.Get(ctx, db, store.Reader.CountRuns)
	if err != nil {
		return err
	}
	for _, state := range []spec.State{spec.Queued, spec.Starting, spec.Running, spec.Stopping, spec.Succeeded, spec.Failed, spec.Cancelled} {
		out <- gauge(runsGauge, float64(counts[state]), string(state))
	}
	since, err := store.Get(ctx, db, store.Reader.QueuedSince)
	if err != nil {
		return err
	}
	var age time.Duration
	if since != nil {
		age = db.Now().Time().Sub(since.Time())
	}
	out <- gauge(queueAgeGauge, age.Seconds())
	return nil
}

func (c clusterCollector) collectNodes(ctx context.Context, out chan<- prometheus.Metric) error {
	nodes, _, err := c.server.NodeCache.List(ctx, c.server.Store)
	if err != nil {
		return err
	}
	states := map[spec.NodeState]int{spec.NodeReady: 0, spec.NodeDrained: 0, spec.NodeLost: 0}
	slots := map[string]int{"held": 0, "free": 0, "unavailable": 0}
	for _, node := range nodes {
		var held, free int
		for _, run := range node.Runs {
			held += len(run.Slots)
		}
		if node.State == spec.NodeReady && node.Connected {
			free = node.Free
		}
		states[node.State]++
		slots["held"] += held
		slots["free"] += free
		slots["unavailable"] += max(node.Slots-held-free, 0)
	}
	for state, count := range states {
		out <- gauge(nodesGauge, float64(count), string(state))
	}
	for state, count := range slots {
		out <- gauge(slotsGauge, float64(count), state)
	}
	return nil
}

func gauge(desc *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func flagGauge(desc *prometheus.Desc, set bool) prometheus.Metric {
	if set {
		return gauge(desc, 1)
	}
	return gauge(desc, 0)
}
