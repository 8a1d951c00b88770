package api

import (
	"context"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"ringside/spec"
	"ringside/store"
)

func (e *edge) addRunRoutes() {
	add(e, route{id: "submitRun", method: http.MethodPost, path: "/runs", summary: "Submit a run", status: http.StatusCreated,
		policy:  policy{roles: writers, maxBody: spec.MaxDocumentBytes},
		request: &huma.RequestBody{Required: true, Content: content(schemaOf[spec.Spec](e), "application/json", "application/yaml")},
	}, e.submitRun)
	add(e, route{id: "importRun", method: http.MethodPost, path: "/imports", summary: "Store a saved log as a run", status: http.StatusCreated,
		policy: policy{roles: writers, maxBody: spec.MaxDocumentBytes}},
		func(ctx context.Context, in *body[spec.Import]) (*body[spec.Run], error) {
			return reply(e.server.Ingest.Import(ctx, callOf(ctx).token.UserName, in.Body))
		})
	add(e, route{id: "listRuns", method: http.MethodGet, path: "/runs", summary: "List and search runs", policy: policy{roles: readers}}, e.listRuns)
	add(e, route{id: "getRun", method: http.MethodGet, path: "/runs/{id}", summary: "Read a run", policy: policy{roles: readers}}, e.getRun)
	add(e, route{id: "deleteRun", method: http.MethodDelete, path: "/runs/{id}", summary: "Delete a run that has ended, with all that it stored", policy: policy{roles: writers}},
		func(ctx context.Context, in *RunPath) (*struct{}, error) {
			run, err := e.ownRun(ctx, *in)
			if err != nil {
				return nil, err
			}
			return nil, e.server.DeleteRun(ctx, run.ID)
		})
	add(e, route{id: "cancelRun", method: http.MethodPost, path: "/runs/{id}/cancel", summary: "Cancel a run", policy: policy{roles: writers}}, e.cancelRun)
}

type submitInput struct {
	Key string `header:"Idempotency-Key" maxLength:"200" pattern:"^[ -~]*$" patternDescription:"printable ASCII" doc:"Repeating a request with the same key gives the same run."`
}

type submitOutput struct {
	Location string `header:"Location"`
	Body     spec.Run
}

func (e *edge) submitRun(ctx context.Context, in *submitInput) (*submitOutput, error) {
	call := callOf(ctx)
	data, err := io.ReadAll(call.request.Body)
	if err != nil {
		return nil, err
	}
	doc, err := spec.Parse(data)
	if err != nil {
		return nil, err
	}
	if err := e.server.Secrets.Conceal(ctx, call.token.UserName, doc); err != nil {
		return nil, err
	}
	if doc.Spec.Drains() && call.token.Role != spec.RoleAdmin {
		return nil, newProblem(http.StatusForbidden, "only an admin may drain nodes, or tune a preflight check; remove diagnose.drain, or the diagnose block beside preflight")
	}
	run, err := e.server.Scheduler.Submit(ctx, call.token.UserName, doc, in.Key)
	if err != nil {
		return nil, err
	}
	return &submitOutput{Location: Prefix + "/runs/" + run.ID, Body: run}, nil
}

type listRunsInput struct {
	Paging
	States []string `query:"state" enum:"queued,starting,running,stopping,succeeded,failed,cancelled" doc:"Only runs in one of these states."`
	Words  string   `query:"q" maxLength:"200" doc:"Only runs that have each of these words in their name, user or reason, or as their id."`
	Kind   string   `query:"kind" maxLength:"20" pattern:"^[a-z]*$" patternDescription:"a kind of run" doc:"Only runs of this kind."`
	Sort   string   `query:"sort" enum:"newest,oldest,name,longest" default:"newest"`
}

func (e *edge) listRuns(ctx context.Context, in *listRunsInput) (*body[spec.RunList], error) {
	before, err := parseCursor("cursor", in.Cursor, 0)
	if err != nil {
		return nil, err
	}
	filter := store.RunFilter{Before: before, Limit: in.Limit + 1,
		Search: store.RunSearch{Words: in.Words, Kind: spec.Kind(in.Kind), Sort: in.Sort, Now: e.server.Store.Now()}}
	next := func(last *store.Run) string { return store.FormatID(last.ID) }
	if in.Sort != "newest" {
		// In the other orders, a cursor is a position and not a run's id.
		filter.Before = 0
		filter.Search.Offset = int(before)
		next = func(*store.Run) string { return store.FormatID(before + int64(in.Limit)) }
	}
	for _, state := range in.States {
		filter.States = append(filter.States, spec.State(state))
	}
	return reply(store.Get(ctx, e.server.Store, func(r store.Reader) (list spec.RunList, err error) {
		runs, err := r.Runs(filter)
		if err != nil {
			return list, err
		}
		runs, list.Next = trim(runs, in.Limit, next)
		list.Runs = make([]spec.Run, len(runs))
		for i := range runs {
			list.Runs[i] = runs[i].Summary()
		}
		list.Cursor, err = clusterCursor(r)
		return list, err
	}))
}

func clusterCursor(r store.Reader) (string, error) {
	cursor, err := r.Cursor(store.ClusterStream)
	return store.FormatID(cursor), err
}

func (e *edge) getRun(ctx context.Context, in *RunPath) (*body[spec.Run], error) {
	return reply(store.Get(ctx, e.server.Store, func(r store.Reader) (spec.Run, error) {
		run, err := in.run(r)
		if err != nil {
			return spec.Run{}, err
		}
		return r.Describe(run)
	}))
}

type cancelInput struct {
	RunPath
	Force bool `query:"force" doc:"SIGKILL now, whatever the grace."`
}

func (e *edge) cancelRun(ctx context.Context, in *cancelInput) (*body[spec.Run], error) {
	run, err := e.ownRun(ctx, in.RunPath)
	if err != nil {
		return nil, err
	}
	return reply(e.server.Lifecycle.Cancel(ctx, run.ID, "cancelled by "+callOf(ctx).token.UserName, in.Force))
}
