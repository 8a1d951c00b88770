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
		Name: "ringside_request_seconds", Help: "Time to answer a request, by route and status.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 8),
	}, []string{"route", "status"})
	registry := prometheus.NewRegistry()
	registry.MustRegister(e.requests, clusterCollector{e.server}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(observe.Collectors()...)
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

// clusterCollector reads the database at each scrape, so every server gives the same figures.
type clusterCollector struct{ server *server.Server }

// Describe sends nothing, which leaves the registry to check what is collected.
func (clusterCollector) Describe(chan<- *prometheus.Desc) {}

func (c clusterCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value int, state ...string) {
		desc := prometheus.NewDesc("ringside_"+name, help, []string{"state"}[:len(state)], nil)
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), state...)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	runs, runsErr := store.Get(ctx, c.server.Store, store.Reader.CountRuns)
	nodes, nodesErr := store.Get(ctx, c.server.Store, store.Reader.Nodes)
	one := map[bool]int{true: 1}
	gauge("leader", "Whether this server schedules.", one[c.server.Member.Leads()])
	if gauge("database_up", "Whether the database answers.", one[runsErr == nil && nodesErr == nil]); runsErr != nil || nodesErr != nil {
		return
	}
	for _, state := range []spec.State{spec.Queued, spec.Starting, spec.Running, spec.Stopping, spec.Succeeded, spec.Failed, spec.Cancelled} {
		gauge("runs", "Stored runs, by state.", runs[state], string(state))
	}
	states, slots := map[spec.NodeState]int{spec.NodeReady: 0, spec.NodeDrained: 0, spec.NodeLost: 0}, map[string]int{"held": 0, "free": 0, "unavailable": 0}
	for _, node := range nodes {
		state, _ := node.State()
		free := len(node.Free()) * one[state == spec.NodeReady && node.Connected]
		states[state]++
		slots["held"], slots["free"], slots["unavailable"] = slots["held"]+len(node.Held), slots["free"]+free, slots["unavailable"]+max(node.Slots-len(node.Held)-free, 0)
	}
	for state, count := range states {
		gauge("nodes", "Nodes, by state.", count, string(state))
	}
	for state, count := range slots {
		gauge("slots", "Slots, by state.", count, state)
	}
}
