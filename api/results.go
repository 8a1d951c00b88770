package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"ringside/formats/nccltests"
	"ringside/server/results"
	"ringside/spec"
	"ringside/store"
)

const maxMetricsBody = 16 << 20

func (e *edge) addResultRoutes() {
	add(e, route{id: "getMetrics", method: http.MethodGet, path: "/runs/{id}/metrics", summary: "Read a run's series", policy: policy{roles: readers}}, e.getMetrics)
	add(e, route{id: "postMetrics", method: http.MethodPost, path: "/runs/{id}/metrics", summary: "Add points to a run's series", unaudited: true,
		policy:  policy{roles: writers, maxBody: maxMetricsBody},
		request: &huma.RequestBody{Required: true, Content: content(schemaOf[spec.Metrics](e), "application/json")},
	}, e.postMetrics)
	add(e, route{id: "getMarks", method: http.MethodGet, path: "/runs/{id}/marks", summary: "Read the steps that were not finite, or were skipped", policy: policy{roles: readers}}, e.getMarks)
	add(e, route{id: "getSweeps", method: http.MethodGet, path: "/runs/{id}/sweeps", summary: "Read a run's sweeps", policy: policy{roles: readers}}, e.getSweeps)
	add(e, route{id: "getSweepsCSV", method: http.MethodGet, path: "/runs/{id}/sweeps.csv", summary: "Download a run's sweeps as CSV", policy: policy{roles: readers},
		response: &huma.Response{Description: "One record for each row.", Content: content(&huma.Schema{Type: "string"}, "text/csv")}}, e.getSweepsCSV)
	add(e, route{id: "getBaseline", method: http.MethodGet, path: "/runs/{id}/baseline", summary: "Read the usual bandwidth of a run's sweeps", policy: policy{roles: readers}}, e.getBaseline)
	add(e, route{id: "getProgress", method: http.MethodGet, path: "/progress", summary: "Read how far some runs have come", policy: policy{roles: readers}}, e.getProgress)
}

// StepRange selects steps. Both ends are included.
type StepRange struct {
	FromStep int64 `query:"from_step" minimum:"0"`
	ToStep   int64 `query:"to_step" minimum:"-1" default:"-1" doc:"By default, the last."`
}

func (s StepRange) last() int64 {
	if s.ToStep < 0 {
		return math.MaxInt64
	}
	return s.ToStep
}

type metricsInput struct {
	AsOf
	Names     []string `query:"name" doc:"Only these series."`
	Rank      int      `query:"rank" minimum:"-2" default:"-2" doc:"Only this world rank's series, with the values that it printed or recorded itself; -1 for those of the whole run. By default, all but those values."`
	Attempt   int      `query:"attempt" minimum:"1" doc:"Only this attempt's series. By default, all."`
	MaxPoints int      `query:"max_points" minimum:"1" doc:"Thins each series to at most this many points, keeping spikes and values that are not finite."`
	Joined    bool     `query:"joined" doc:"Joins each series' attempts into one curve. Where they overlap, the later one counts."`
	Smoothing float64  `query:"smoothing" minimum:"0" exclusiveMaximum:"1" doc:"Adds each point's exponential moving average, with this weight for the past. It is taken over all stored points, before any are left out."`
	Timed     bool     `query:"timed" doc:"Adds when each point of a whole run's series was reported."`
	StepRange
}

func (e *edge) getMetrics(ctx context.Context, in *metricsInput) (*body[spec.Metrics], error) {
	if math.IsNaN(in.Smoothing) { // It passes the schema's bounds.
		return nil, spec.InvalidField("smoothing", "is not a number; give a weight from 0 to below 1, such as 0.99")
	}
	filter, err := viewAsOf(ctx, e, in.AsOf, func(_ store.Reader, run *store.Run, until int64) (store.MetricFilter, error) {
		return store.MetricFilter{RunID: run.ID, Names: in.Names, Rank: optional(in.Rank), Attempt: in.Attempt,
			FromStep: in.FromStep, ToStep: in.last(), Until: until, MaxPoints: in.MaxPoints}, nil
	})
	if err != nil {
		return nil, err
	}
	series, err := results.Chart(ctx, e.server.Store, filter, results.View{Joined: in.Joined, Smoothing: in.Smoothing, Timed: in.Timed})
	return reply(spec.Metrics{Series: series, Cursor: store.FormatID(filter.Until)}, err)
}

type marksInput struct {
	AsOf
	Names []string `query:"name" maxItems:"200" doc:"Only the marks of these series."`
	StepRange
}

func (e *edge) getMarks(ctx context.Context, in *marksInput) (*body[spec.MarkList], error) {
	return reply(viewAsOf(ctx, e, in.AsOf, func(r store.Reader, run *store.Run, until int64) (spec.MarkList, error) {
		return results.Marks(r, run, in.Names, until, in.FromStep, in.last())
	}))
}

// postMetrics reads its own body, since huma would decode every point twice.
func (e *edge) postMetrics(ctx context.Context, in *RunPath) (*struct{}, error) {
	run, err := e.ownRun(ctx, *in)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(callOf(ctx).request.Body)
	if err != nil {
		return nil, err
	}
	var metrics spec.Metrics
	if err := json.Unmarshal(data, &metrics); err != nil {
		return nil, describeJSONError(err)
	}
	return nil, e.server.Ingest.Metrics(ctx, run.ID, metrics.Series)
}

func describeJSONError(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return spec.InvalidField(mismatch.Field, `cannot be a JSON %s; send {"series": [{"name": "loss", "points": [[1, 0.5]]}]}`, mismatch.Value)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return spec.InvalidField("", `the body is not JSON at byte %d: %v; write numbers that are not finite as "NaN", "+Inf" or "-Inf"`, syntax.Offset, syntax)
	}
	return spec.InvalidField("series.points", "has a bad point: %v", err)
}

func (e *edge) getSweeps(ctx context.Context, in *AsOf) (*body[spec.SweepList], error) {
	return reply(viewAsOf(ctx, e, *in, func(r store.Reader, run *store.Run, until int64) (spec.SweepList, error) {
		sweeps, err := r.Sweeps(run.ID, until)
		return spec.SweepList{Sweeps: sweeps, Cursor: store.FormatID(until)}, err
	}))
}

func (e *edge) getSweepsCSV(ctx context.Context, in *AsOf) (*huma.StreamResponse, error) {
	list, err := e.getSweeps(ctx, in)
	if err != nil {
		return nil, err
	}
	return raw(func(w http.ResponseWriter, _ *http.Request) {
		setAttachment(w, csvType, "run-"+in.ID+".csv")
		_ = nccltests.WriteCSV(w, list.Body.Sweeps) // It fails only if the client has gone.
	})
}

type progressInput struct {
	Runs []int64 `query:"run" required:"true" maxItems:"200" doc:"The runs' ids."`
}

func (e *edge) getProgress(ctx context.Context, in *progressInput) (*body[spec.ProgressList], error) {
	return reply(store.Get(ctx, e.server.Store, func(r store.Reader) (spec.ProgressList, error) {
		return results.Progress(r, in.Runs)
	}))
}

func (e *edge) getBaseline(ctx context.Context, in *AsOf) (*body[spec.Baseline], error) {
	return reply(viewAsOf(ctx, e, *in, results.Baseline))
}
