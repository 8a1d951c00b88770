package api

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"ringside/formats/junit"
	"ringside/spec"
	"ringside/store"
)

func (e *edge) addGroupRoutes() {
	bodies := content(schemaOf[spec.Spec](e), "application/json")
	bodies["application/yaml"] = &huma.MediaType{Schema: &huma.Schema{Type: "string"}}
	add(e, route{id: "submitGroup", method: http.MethodPost, path: "/groups", summary: "Submit a suite or a matrix", status: http.StatusCreated,
		policy:  policy{roles: writers, maxBody: spec.MaxSuiteBytes},
		request: &huma.RequestBody{Required: true, Description: "YAML documents, one JSON spec, or a JSON list of specs. Only a list may be over 1 MiB.", Content: bodies},
	}, e.submitGroup)
	add(e, route{id: "listGroups", method: http.MethodGet, path: "/groups", summary: "List groups", policy: policy{roles: readers}}, e.listGroups)
	add(e, route{id: "getGroup", method: http.MethodGet, path: "/groups/{id}", summary: "Read a group, or wait for its end", policy: policy{roles: readers}}, e.getGroup)
	add(e, route{id: "getGroupReport", method: http.MethodGet, path: "/groups/{id}/junit.xml", summary: "Read a group's JUnit report", policy: policy{roles: readers},
		response: &huma.Response{Description: "A test suite for each run.", Content: content(&huma.Schema{Type: "string"}, "application/xml")}}, e.getGroupReport)
	add(e, route{id: "getGroupResults", method: http.MethodGet, path: "/groups/{id}/results", summary: "List a group's parameters and final metrics", policy: policy{roles: readers}}, e.getGroupResults)
	add(e, route{id: "cancelGroup", method: http.MethodPost, path: "/groups/{id}/cancel", summary: "Cancel a group", policy: policy{roles: writers}}, e.cancelGroup)
}

// GroupPath names the group that a route is about.
type GroupPath struct {
	ID string `path:"id" doc:"The group's id."`
}

func (p GroupPath) group(r store.Reader) (*store.Group, error) {
	id, err := store.ParseGroupID(p.ID)
	if err != nil {
		return nil, err
	}
	return r.Group(id)
}

// WithRuns lets a caller do without a group's runs, of which there may be thousands.
type WithRuns struct {
	Runs bool `query:"runs" default:"true" doc:"Whether the answer has the group's runs."`
}

func (e *edge) describeGroup(ctx context.Context, path GroupPath, withRuns bool) (spec.Group, error) {
	return store.Get(store.Browsing(ctx), e.server.Store, func(r store.Reader) (spec.Group, error) {
		group, err := path.group(r)
		if err != nil {
			return spec.Group{}, err
		}
		if withRuns {
			return r.GroupWithRuns(group.ID)
		}
		return r.DescribeGroup(group)
	})
}

type submitGroupInput struct {
	WithRuns
	Key string `header:"Idempotency-Key" maxLength:"200" pattern:"^[ -~]*$" patternDescription:"printable ASCII" doc:"Repeating a request with the same key gives the same group."`
}

type submitGroupOutput struct {
	Location string `header:"Location"`
	Body     spec.Group
}

func (e *edge) submitGroup(ctx context.Context, in *submitGroupInput) (*submitGroupOutput, error) {
	call := callOf(ctx)
	data, err := io.ReadAll(call.request.Body)
	if err != nil {
		return nil, err
	}
	suite, err := e.prepareSuite(ctx, data)
	if err != nil {
		return nil, err
	}
	group, err := e.server.Scheduler.SubmitGroup(ctx, call.token.UserName, suite, in.Key)
	if err != nil {
		return nil, err
	}
	if !in.Runs {
		group.Runs = nil
	}
	return &submitGroupOutput{Location: Prefix + "/groups/" + group.ID, Body: group}, nil
}

// prepareSuite reads the specs that the caller has sent as one group.
func (e *edge) prepareSuite(ctx context.Context, data []byte) (*spec.Suite, error) {
	return e.server.Prepare(ctx, callOf(ctx).token, spec.ReadSuiteDraft(data))
}

type listGroupsInput struct {
	Paging
	User string `query:"user" maxLength:"200" doc:"Only this user's groups."`
}

func (e *edge) listGroups(ctx context.Context, in *listGroupsInput) (*body[spec.GroupList], error) {
	before, err := parseCursor("cursor", in.Cursor, 0)
	if err != nil {
		return nil, err
	}
	return reply(store.Get(ctx, e.server.Store, func(r store.Reader) (list spec.GroupList, err error) {
		groups, err := r.Groups(store.GroupFilter{User: in.User, Before: before, Limit: in.Limit + 1})
		if err != nil {
			return list, err
		}
		groups, list.Next = trim(groups, in.Limit, func(last *store.Group) string { return store.FormatID(last.ID) })
		list.Groups, err = r.DescribeGroups(groups...)
		return list, err
	}))
}

type getGroupInput struct {
	GroupPath
	WithRuns
	WaitMS int32 `query:"wait_ms" minimum:"0" doc:"Holds the answer until the group has ended, for at most this long. The server may answer sooner."`
}

func (e *edge) getGroup(ctx context.Context, in *getGroupInput) (*body[spec.Group], error) {
	if in.WaitMS > 0 {
		if err := e.awaitGroup(ctx, in.GroupPath, longPoll(in.WaitMS)); err != nil {
			return nil, err
		}
	}
	return reply(e.describeGroup(ctx, in.GroupPath, in.Runs))
}

// awaitGroup returns when a group has ended, or after a time.
func (e *edge) awaitGroup(ctx context.Context, path GroupPath, patience time.Duration) error {
	id, err := store.ParseGroupID(path.ID)
	if err != nil {
		return err
	}
	ended, stop := e.server.Store.Watch(store.GroupTopic(id))
	defer stop()
	group, err := store.Get(ctx, e.server.Store, path.group)
	if err != nil || group.State.Ended() {
		return err
	}
	select {
	case <-ended:
	case <-time.After(patience):
	case <-ctx.Done():
	}
	return ctx.Err()
}

type groupReport struct {
	Type string `header:"Content-Type"`
	Body []byte
}

func (e *edge) getGroupReport(ctx context.Context, in *GroupPath) (*groupReport, error) {
	group, err := e.describeGroup(ctx, *in, true)
	if err != nil {
		return nil, err
	}
	return &groupReport{Type: "application/xml", Body: junit.GroupReport(group)}, nil
}

type cancelGroupInput struct {
	GroupPath
	WithRuns
	Force bool `query:"force" doc:"SIGKILL now, whatever the grace."`
}

func (e *edge) cancelGroup(ctx context.Context, in *cancelGroupInput) (*body[spec.Group], error) {
	group, err := store.Get(ctx, e.server.Store, in.group)
	if err != nil {
		return nil, err
	}
	if err := checkMayChange(ctx, "group", group.ID, group.UserName); err != nil {
		return nil, err
	}
	if err := e.server.Scheduler.CancelGroup(ctx, group.ID, "cancelled by "+callOf(ctx).token.UserName, in.Force); err != nil {
		return nil, err
	}
	return reply(e.describeGroup(ctx, in.GroupPath, in.Runs))
}
