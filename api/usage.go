package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"ringside/formats/usagecsv"
	"ringside/spec"
	"ringside/store"
)

func (e *edge) addUsageRoutes() {
	add(e, route{id: "getUsage", method: http.MethodGet, path: "/usage", summary: "Read the slot time that runs used, and lost to faults", policy: policy{roles: readers}}, e.getUsage)
	add(e, route{id: "getUsageCSV", method: http.MethodGet, path: "/usage.csv", summary: "Download usage as CSV", policy: policy{roles: readers},
		response: &huma.Response{Description: "One record for each key.", Content: content(&huma.Schema{Type: "string"}, "text/csv")}}, e.getUsageCSV)
}

type usageInput struct {
	By   spec.UsageBy `query:"by" enum:"user,tag,node" default:"user"`
	From string       `query:"from" doc:"The first day, in UTC, or a time in RFC 3339. By default there is no bound."`
	To   string       `query:"to" doc:"The last day, in UTC, which is included, or a time in RFC 3339. By default there is no bound."`
}

func (e *edge) getUsage(ctx context.Context, in *usageInput) (*body[spec.UsageList], error) {
	from, to, err := spec.ParsePeriod(in.From, in.To)
	if err != nil {
		return nil, err
	}
	return reply(store.Get(ctx, e.server.Store, func(r store.Reader) (spec.UsageList, error) {
		return r.Usage(in.By, store.TimeOf(from), store.TimeOf(to), e.server.Store.Now())
	}))
}

func (e *edge) getUsageCSV(ctx context.Context, in *usageInput) (*huma.StreamResponse, error) {
	list, err := e.getUsage(ctx, in)
	if err != nil {
		return nil, err
	}
	return raw(func(w http.ResponseWriter, _ *http.Request) {
		setAttachment(w, csvType, "usage-by-"+string(in.By)+".csv")
		_ = usagecsv.Write(w, in.By, list.Body) // It fails only if the client has gone.
	})
}
