package api

import (
	"context"
	"math"
	"net/http"
	"time"

	"ringside/server/nodes"
	"ringside/spec"
	"ringside/store"
)

func (e *edge) addHealthRoutes() {
	add(e, route{id: "getNodeTelemetry", method: http.MethodGet, path: "/nodes/{name}/telemetry", summary: "Read a node's telemetry", policy: policy{roles: readers}}, e.getTelemetry)
	add(e, route{id: "getNodeHistory", method: http.MethodGet, path: "/nodes/{name}/history", summary: "Read a node's drains, findings, blames and runs", policy: policy{roles: readers}}, e.getHistory)
}

type telemetryInput struct {
	NodePath
	Series []string  `query:"series" doc:"Only the series with these names."`
	From   time.Time `query:"from" doc:"By default, an hour ago."`
	To     time.Time `query:"to" doc:"By default, now."`
}

func (e *edge) getTelemetry(ctx context.Context, in *telemetryInput) (*body[spec.Telemetry], error) {
	from := e.server.Store.Now().Add(-time.Hour)
	to := store.Time(math.MaxInt64)
	if !in.From.IsZero() {
		from = store.TimeOf(in.From)
	}
	if !in.To.IsZero() {
		to = store.TimeOf(in.To)
	}
	return reply(store.Get(ctx, e.server.Store, func(r store.Reader) (spec.Telemetry, error) {
		if _, err := r.Node(in.Name); err != nil {
			return spec.Telemetry{}, err
		}
		series, err := r.Telemetry(in.Name, in.Series, from, to)
		if err != nil {
			return spec.Telemetry{}, err
		}
		for i := range series {
			series[i].Breaks = nodes.Breaks(series[i].Points, e.server.Store.Now().Time())
		}
		return spec.Telemetry{Series: series}, nil
	}))
}

type historyInput struct {
	NodePath
	Limit int `query:"limit" minimum:"1" maximum:"500" default:"100" doc:"The most events, the most runs and the most blames."`
}

func (e *edge) getHistory(ctx context.Context, in *historyInput) (*body[spec.NodeHistory], error) {
	return reply(store.Get(ctx, e.server.Store, func(r store.Reader) (spec.NodeHistory, error) {
		if _, err := r.Node(in.Name); err != nil {
			return spec.NodeHistory{}, err
		}
		history, err := r.NodeHistory(in.Name, in.Limit)
		if err != nil {
			return history, err
		}
		history.Blames, err = r.NodeBlames(in.Name, in.Limit, e.server.Store.Now())
		return history, err
	}))
}
