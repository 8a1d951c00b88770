package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"ringside/spec"
)

func groupPath(id string) string { return "/groups/" + url.PathEscape(id) }

// withoutRuns is the query of a call that needs only a group's state and counts.
func withoutRuns() params { return params{}.text("runs", "false") }

// SubmitGroup makes a group of a suite or a matrix. Upload the files that its specs name by a relative
// path first, with [Client.UploadInputs]. A fault in a spec is a [spec.Invalid] that points into its document.
func (c *Client) SubmitGroup(ctx context.Context, docs []*spec.Document) (spec.Group, error) {
	return c.SubmitGroupOnce(ctx, docs, rand.Text())
}

// SubmitGroupOnce is SubmitGroup with an idempotency key: however often it is called with one key, there is one group.
func (c *Client) SubmitGroupOnce(ctx context.Context, docs []*spec.Document, key string) (spec.Group, error) {
	list, err := listOfSpecs(docs)
	if err != nil {
		return spec.Group{}, err
	}
	header := http.Header{"Content-Type": {"application/json"}, "Idempotency-Key": {key}}
	group, err := call[spec.Group](ctx, c, request{method: http.MethodPost, path: "/groups", header: header, body: bytes.NewBufferString(list)})
	return group, locateFaults(err, docs)
}

// listOfSpecs writes documents as a JSON list.
func listOfSpecs(docs []*spec.Document) (string, error) {
	// Each spec has a line of its own, so the line of a fault says which it is in.
	lines := make([][]byte, len(docs))
	for i, doc := range docs {
		line, err := json.Marshal(doc.Spec)
		if err != nil {
			return "", err
		}
		lines[i] = line
	}
	return "[" + string(bytes.Join(lines, []byte(",\n"))) + "]", nil
}

// locateFaults moves the faults that the server found in a list of specs to where those were written.
func locateFaults(err error, docs []*spec.Document) error {
	problem, sent := errors.AsType[*spec.Problem](err)
	if !sent || len(problem.Errors) == 0 {
		return err
	}
	var located spec.Invalid
	for _, fault := range problem.Errors {
		if fault.Line < 1 || fault.Line > len(docs) {
			return err
		}
		invalid, _ := errors.AsType[spec.Invalid](docs[fault.Line-1].Errorf(fault.Field, "%s", fault.Message))
		located = append(located, invalid...)
	}
	return located
}

// Group reads a group with its runs.
func (c *Client) Group(ctx context.Context, id string) (spec.Group, error) {
	return get[spec.Group](ctx, c, groupPath(id), nil)
}

// GroupSummary reads a group without its runs.
func (c *Client) GroupSummary(ctx context.Context, id string) (spec.Group, error) {
	return get[spec.Group](ctx, c, groupPath(id), withoutRuns().values())
}

// WaitGroup returns a group, without its runs, once it has ended. It outlasts a restart of the server.
func (c *Client) WaitGroup(ctx context.Context, id string) (spec.Group, error) {
	for {
		group, err := longPoll[spec.Group](ctx, c, groupPath(id), withoutRuns())
		if err != nil || group.State.Ended() {
			return group, err
		}
	}
}

// FollowGroup calls each with a group's runs as they stand and as they change, and returns the group with its runs once it has ended.
// It may repeat a change, or skip one, but each run's end comes. It outlasts a restart of the server.
func (c *Client) FollowGroup(ctx context.Context, id string, each func(spec.Run)) (spec.Group, error) {
	for {
		// The cursor is read first, so that no change falls between the group and the stream.
		list, err := retry(ctx, c.config.Patience, func() (spec.RunList, error) { return c.Runs(ctx, RunQuery{Limit: 1}) })
		if err != nil {
			return spec.Group{}, err
		}
		group, err := retry(ctx, c.config.Patience, func() (spec.Group, error) { return c.Group(ctx, id) })
		if err != nil {
			return spec.Group{}, err
		}
		for _, run := range group.Runs {
			each(run)
		}
		if group.State.Ended() {
			return group, nil
		}
		if err := c.streamGroup(ctx, group.ID, list.Cursor, each); err != nil && !errors.Is(err, ErrStaleCursor) {
			return spec.Group{}, err
		}
	}
}

// streamGroup picks a group's runs from the cluster's stream, until the group has ended.
func (c *Client) streamGroup(ctx context.Context, id, after string, each func(spec.Run)) error {
	query := params{}.text("after", after).text("types", string(spec.FrameRun)+","+string(spec.FrameGroup))
	ended := false
	for frame, err := range c.framesFrom(ctx, c.redial, query) {
		if err != nil {
			return err
		}
		switch frame.Type {
		case spec.FrameRun:
			err = deliver(frame, func(run spec.Run) error {
				if run.Group == id {
					each(run)
				}
				return nil
			})
		case spec.FrameGroup:
			err = deliver(frame, func(group spec.Group) error {
				ended = group.ID == id && group.State.Ended()
				return nil
			})
		}
		if err != nil || ended {
			return err
		}
	}
	return ctx.Err()
}

// GroupQuery selects a page of groups. Zero fields take the server's defaults.
type GroupQuery struct {
	User   string
	Limit  int
	Cursor string // the Next of the page before
}

// Groups lists groups without their runs, newest first.
func (c *Client) Groups(ctx context.Context, q GroupQuery) (spec.GroupList, error) {
	return get[spec.GroupList](ctx, c, "/groups", params{}.text("user", q.User).number("limit", q.Limit).text("cursor", q.Cursor).values())
}

// CancelGroup cancels a group's runs, with SIGKILL at once if force is set. The group, which is returned without its runs, may still be stopping.
func (c *Client) CancelGroup(ctx context.Context, id string, force bool) (spec.Group, error) {
	query := withoutRuns()
	if force {
		query.text("force", "true")
	}
	return call[spec.Group](ctx, c, request{method: http.MethodPost, path: groupPath(id) + "/cancel", query: query.values()})
}

// GroupReport opens a group's JUnit report.
func (c *Client) GroupReport(ctx context.Context, id string) (io.ReadCloser, error) {
	return c.open(ctx, request{method: http.MethodGet, path: groupPath(id) + "/junit.xml"})
}

// ResultQuery selects a page of a group's results. Zero fields take the server's defaults.
type ResultQuery struct {
	Names  []string // of series
	Limit  int
	Cursor string // the Next of the page before
}

// GroupResults lists a group's runs with their parameters and the last values of their series.
func (c *Client) GroupResults(ctx context.Context, id string, q ResultQuery) (spec.GroupResults, error) {
	query := params{}.text("name", strings.Join(q.Names, ",")).number("limit", q.Limit).text("cursor", q.Cursor)
	return get[spec.GroupResults](ctx, c, groupPath(id)+"/results", query.values())
}
