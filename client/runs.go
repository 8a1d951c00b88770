package client

import (
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"net/url"
	"strings"

	"ringside/spec"
)

func runPath(id string) string { return "/runs/" + url.PathEscape(id) }

// Submit queues a run. Upload the files that the spec names by a relative path
// first, with [Client.UploadInputs].
func (c *Client) Submit(ctx context.Context, s spec.Spec) (spec.Run, error) {
	return c.SubmitOnce(ctx, s, rand.Text())
}

// SubmitOnce is Submit with an idempotency key: however often it is called with
// one key, there is one run.
func (c *Client) SubmitOnce(ctx context.Context, s spec.Spec, key string) (spec.Run, error) {
	return post[spec.Run](ctx, c, "/runs", http.Header{"Idempotency-Key": {key}}, s)
}

// SubmitDocument is Submit for a parsed spec. The faults that the server finds are a [spec.Invalid], placed where they were written.
func (c *Client) SubmitDocument(ctx context.Context, doc *spec.Document) (spec.Run, error) {
	run, err := c.Submit(ctx, doc.Spec)
	return run, locateFaults(err, []*spec.Document{doc})
}

// Run reads a run.
func (c *Client) Run(ctx context.Context, id string) (spec.Run, error) {
	return get[spec.Run](ctx, c, runPath(id), nil)
}

// RunQuery selects a page of runs. Zero fields take the server's defaults.
type RunQuery struct {
	States []spec.State
	User   string
	Tags   []string // a run must have them all
	Group  string   // its id
	Queue  bool     // only the queued runs, in the order in which they would start
	Limit  int
	Cursor string // the Next of the page before
}

// Runs lists runs, newest first unless the query asks for the queue.
func (c *Client) Runs(ctx context.Context, q RunQuery) (spec.RunList, error) {
	states := make([]string, len(q.States))
	for i, state := range q.States {
		states[i] = string(state)
	}
	query := params{"tag": q.Tags}.text("state", strings.Join(states, ",")).text("user", q.User).text("group", q.Group).number("limit", q.Limit).text("cursor", q.Cursor)
	if q.Queue {
		query = query.text("sort", "queue")
	}
	return get[spec.RunList](ctx, c, "/runs", query.values())
}

// Update changes a run's priority, timeout, hold, tags or notes. It makes all the changes, or none.
func (c *Client) Update(ctx context.Context, id string, update spec.RunUpdate) (spec.Run, error) {
	return send[spec.Run](ctx, c, http.MethodPatch, runPath(id), nil, update)
}

// Cancel asks for a run to end. It may still be stopping when this returns.
func (c *Client) Cancel(ctx context.Context, id string) (spec.Run, error) {
	return post[spec.Run](ctx, c, runPath(id)+"/cancel", nil, nil)
}

// ForceCancel is Cancel with SIGKILL at once, whatever the run's grace.
func (c *Client) ForceCancel(ctx context.Context, id string) (spec.Run, error) {
	return call[spec.Run](ctx, c, request{method: http.MethodPost, path: runPath(id) + "/cancel", query: url.Values{"force": {"true"}}})
}

// LogQuery selects part of a run's log.
type LogQuery struct {
	Rank      *int // nil for all ranks, each line behind its [rank]
	Attempt   int  // 0 for the current one
	WorldRank *int // only the lines that can be told to be this world rank's
	Tail      *int // only this many lines from the end
}

func (q LogQuery) params() params {
	return params{}.optional("rank", q.Rank).number("attempt", q.Attempt).optional("world_rank", q.WorldRank).optional("tail", q.Tail)
}

// Logs opens a run's log as it stands.
func (c *Client) Logs(ctx context.Context, id string, q LogQuery) (io.ReadCloser, error) {
	return c.open(ctx, request{method: http.MethodGet, path: runPath(id) + "/logs", query: q.params().values()})
}

// MetricQuery selects series. Zero fields select all.
type MetricQuery struct {
	Names     []string
	Rank      *int // -1 for the series of the whole run
	Attempt   int
	MaxPoints int
}

// Metrics reads a run's series.
func (c *Client) Metrics(ctx context.Context, id string, q MetricQuery) (spec.Metrics, error) {
	return get[spec.Metrics](ctx, c, runPath(id)+"/metrics", params{}.text("name", strings.Join(q.Names, ",")).
		optional("rank", q.Rank).number("attempt", q.Attempt).number("max_points", q.MaxPoints).values())
}

// PostMetrics adds points to a run's series.
func (c *Client) PostMetrics(ctx context.Context, id string, series ...spec.Series) error {
	_, err := post[struct{}](ctx, c, runPath(id)+"/metrics", nil, spec.Metrics{Series: series})
	return err
}

// Sweeps reads a run's sweeps.
func (c *Client) Sweeps(ctx context.Context, id string) (spec.SweepList, error) {
	return get[spec.SweepList](ctx, c, runPath(id)+"/sweeps", nil)
}

// Import stores a log, which has been uploaded, as a run.
func (c *Client) Import(ctx context.Context, request spec.Import) (spec.Run, error) {
	return post[spec.Run](ctx, c, "/imports", nil, request)
}

// DeleteRun deletes a run that has ended, with all that it stored.
func (c *Client) DeleteRun(ctx context.Context, id string) error { return c.delete(ctx, runPath(id)) }
