package api

import (
	"context"
	"io"
	"net/http"
	"slices"
	"time"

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
	add(e, route{id: "getTimeline", method: http.MethodGet, path: "/runs/{id}/timeline", summary: "Read what each attempt spent its time on", policy: policy{roles: readers}}, e.getTimeline)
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
	suite, err := e.server.Prepare(ctx, call.token, spec.ReadDraft(data))
	if err != nil {
		return nil, err
	}
	run, err := e.server.Scheduler.Submit(ctx, call.token.UserName, suite.Stages[0].Document, in.Key)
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
	User   string   `query:"user" maxLength:"100" doc:"Only this user's runs."`
	Tags   []string `query:"tag,explode" maxItems:"32" doc:"Only runs with this tag. If it is repeated, they have them all."`
	Group  string   `query:"group" doc:"Only the runs of the group with this id."`
	Sort   string   `query:"sort" enum:"newest,oldest,name,longest,queue,ended" default:"newest" doc:"queue lists only queued runs, in the order in which they would start. ended lists only runs that have ended, the last to end first."`

	EndedAfter time.Time `query:"ended_after" doc:"Only runs that ended after this time."`
	NoImports  bool      `query:"no_imports" doc:"Leaves out the runs that were imported from saved logs."`
}

func (e *edge) listRuns(ctx context.Context, in *listRunsInput) (*body[spec.RunList], error) {
	before, err := parseCursor("cursor", in.Cursor, 0)
	if err != nil {
		return nil, err
	}
	filter := store.RunFilter{Tags: in.Tags, Before: before, Limit: in.Limit + 1,
		Search: store.RunSearch{Words: in.Words, Kind: spec.Kind(in.Kind), User: in.User, Sort: in.Sort, Now: e.server.Store.Now()}}
	filter.NoImports = in.NoImports
	if !in.EndedAfter.IsZero() {
		filter.EndedAfter = store.TimeOf(in.EndedAfter)
	}
	if in.Group != "" {
		filter.Search.Group, err = store.ParseGroupID(in.Group)
		if err != nil {
			return nil, spec.InvalidField("group", "%.40q is not a group's id; use the number that submitting it gave", in.Group)
		}
	}
	if in.Sort == "queue" {
		if slices.ContainsFunc(in.States, func(state string) bool { return state != string(spec.Queued) }) {
			return nil, spec.InvalidField("state", "can only be queued with sort=queue")
		}
		return reply(e.server.Scheduler.Queue(ctx, filter, int(before), in.Limit))
	}
	next := func(last *spec.Run) string { return last.ID }
	if in.Sort != "newest" {
		// In the other orders, a cursor is a position and not a run's id.
		filter.Before = 0
		filter.Search.Offset = int(before)
		next = func(*spec.Run) string { return store.FormatID(before + int64(in.Limit)) }
	}
	for _, state := range in.States {
		filter.States = append(filter.States, spec.State(state))
	}
	return reply(store.Get(ctx, e.server.Store, func(r store.Reader) (list spec.RunList, err error) {
		runs, err := r.RunSummaries(filter)
		if err != nil {
			return list, err
		}
		list.Runs, list.Next = trim(runs, in.Limit, next)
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
		described, err := r.Describe(run)
		if err != nil || run.State.Ended() {
			return described, err
		}
		timeline, err := r.Timeline(run, e.server.Store.Now())
		described.Goodput = timeline.Goodput
		return described, err
	}))
}

func (e *edge) getTimeline(ctx context.Context, in *RunPath) (*body[spec.Timeline], error) {
	return reply(store.Get(ctx, e.server.Store, func(r store.Reader) (spec.Timeline, error) {
		run, err := in.run(r)
		if err != nil {
			return spec.Timeline{}, err
		}
		return r.Timeline(run, e.server.Store.Now())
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
