package api

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"ringside/examples"
	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

// addDashboardRoutes adds the reads that save a browser from fetching everything to show a little.
func (e *edge) addDashboardRoutes() {
	read := policy{roles: readers}
	add(e, route{id: "getProgress", method: http.MethodGet, path: "/progress", summary: "Read how far some runs have come", policy: read}, e.getProgress)
	add(e, route{id: "searchLog", method: http.MethodGet, path: "/runs/{id}/log-lines", summary: "Search a run's log", policy: read}, e.searchLog)
	add(e, route{id: "getBaseline", method: http.MethodGet, path: "/runs/{id}/baseline", summary: "Read the usual bandwidth of a run's sweeps", policy: read}, e.getBaseline)
	add(e, route{id: "listExamples", method: http.MethodGet, path: "/examples", summary: "List the example specs", policy: read}, listExamples)
	add(e, route{id: "reviewSpec", method: http.MethodPost, path: "/reviews", summary: "Find the errors of a spec or a suite, and run nothing", unaudited: true,
		policy:  policy{roles: writers, maxBody: spec.MaxDocumentBytes},
		request: &huma.RequestBody{Required: true, Content: content(&huma.Schema{Type: "string"}, "application/yaml")},
	}, e.reviewSpec)
}

type progressInput struct {
	Runs []int64 `query:"run" required:"true" maxItems:"200" doc:"The runs' ids."`
}

func (e *edge) getProgress(ctx context.Context, in *progressInput) (*body[spec.ProgressList], error) {
	const points = 48
	return reply(store.Get(ctx, e.server.Store, func(r store.Reader) (spec.ProgressList, error) {
		runs, err := r.RunsNumbered(in.Runs)
		list := spec.ProgressList{Runs: make([]spec.Progress, len(runs))}
		for i := 0; i < len(runs) && err == nil; i++ {
			list.Runs[i], err = r.Progress(&runs[i], points)
		}
		return list, err
	}))
}

type searchLogInput struct {
	LogQuery
	Text  string `query:"q" maxLength:"500" doc:"Only lines that hold this text, in any case."`
	From  int    `query:"from_line" minimum:"1" doc:"Only lines from this number on."`
	Limit int    `query:"limit" minimum:"1" maximum:"1000" default:"200"`
}

func (e *edge) searchLog(ctx context.Context, in *searchLogInput) (*body[spec.LogLineList], error) {
	filter, err := viewAsOf(ctx, e, in.AsOf, in.filter)
	if err != nil {
		return nil, err
	}
	return reply(e.server.Store.SearchLog(ctx, filter, store.LineSearch{Text: in.Text, From: in.From, Limit: in.Limit}))
}

func (e *edge) getBaseline(ctx context.Context, in *AsOf) (*body[spec.Baseline], error) {
	return reply(viewAsOf(ctx, e, *in, func(r store.Reader, run *store.Run, until int64) (spec.Baseline, error) {
		baseline := spec.Baseline{Rows: []spec.Usual{}}
		sweeps, err := r.Sweeps(run.ID, until)
		for i := 0; i < len(sweeps) && err == nil; i++ {
			if sweeps[i].Attempt == run.Attempt {
				var earlier []spec.Sweep
				earlier, err = r.EarlierSweeps(verdict.Shape(sweeps[i], &run.Spec), run.ID, verdict.BaselineRuns)
				baseline.Rows = append(baseline.Rows, verdict.Usual(sweeps[i], earlier)...)
			}
		}
		return baseline, err
	}))
}

func listExamples(context.Context, *struct{}) (*body[spec.ExampleList], error) {
	var list spec.ExampleList
	err := fs.WalkDir(examples.Specs, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := examples.Specs.ReadFile(path)
		list.Examples = append(list.Examples, spec.Example{Name: strings.TrimSuffix(path, ".yaml"), Text: string(text)})
		return err
	})
	return reply(list, err)
}

// reviewSpec answers 200 for a spec with errors too: finding them is what was asked.
func (e *edge) reviewSpec(ctx context.Context, _ *struct{}) (*body[spec.Review], error) {
	call := callOf(ctx)
	data, err := io.ReadAll(call.request.Body)
	if err != nil {
		return nil, err
	}
	review := spec.Review{Errors: []spec.FieldError{}, Uploads: []string{}}
	docs, err := spec.ParseAll(data)
	faults := []error{err}
	if err != nil {
		docs = nil
	}
	for _, doc := range docs {
		for _, in := range doc.Spec.Inputs() {
			if path := string(*in.Path); in.Path.IsRelative() {
				faults = append(faults, doc.Errorf(in.Field, "%q is a relative path, which the server cannot read; upload it, or give an absolute path on the nodes", path))
				if !slices.Contains(review.Uploads, path) {
					review.Uploads = append(review.Uploads, path)
				}
			}
		}
		faults = append(faults, e.server.Secrets.Conceal(ctx, call.token.UserName, doc))
	}
	for _, fault := range faults {
		invalid, ok := errors.AsType[spec.Invalid](fault)
		if fault != nil && !ok {
			return nil, fault
		}
		review.Errors = append(review.Errors, invalid...)
	}
	return reply(review, nil)
}
