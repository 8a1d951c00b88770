package api

import (
	"context"

	"ringside/spec"
	"ringside/store"
)

// maxResultNames is how many series a page of results has, as the tag of Names says too.
const maxResultNames = 32

type groupResultsInput struct {
	GroupPath
	Names  []string `query:"name" maxItems:"32" doc:"The series to give. Default: the first 32 of the group's."`
	Limit  int      `query:"limit" minimum:"1" maximum:"1000" default:"1000"`
	Cursor string   `query:"cursor" doc:"The value of next in the previous page."`
}

func (e *edge) getGroupResults(ctx context.Context, in *groupResultsInput) (*body[spec.GroupResults], error) {
	after, err := parseCursor("cursor", in.Cursor, 0)
	if err != nil {
		return nil, err
	}
	return reply(store.Get(store.Browsing(ctx), e.server.Store, func(r store.Reader) (page spec.GroupResults, err error) {
		group, err := in.group(r)
		if err != nil {
			return page, err
		}
		names := in.Names
		if len(names) == 0 {
			page.Names, err = r.GroupSeriesNames(group.ID)
			if err != nil {
				return page, err
			}
			names = page.Names[:min(len(page.Names), maxResultNames)]
		}
		runs, err := r.GroupResults(store.ResultFilter{GroupID: group.ID, After: after, Limit: in.Limit + 1, Names: names})
		if err != nil {
			return page, err
		}
		page.Runs, page.Next = trim(runs, in.Limit, func(last *spec.RunResults) string { return last.ID })
		return page, nil
	}))
}
