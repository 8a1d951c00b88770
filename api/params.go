package api

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// RunPath names the run that a route is about.
type RunPath struct {
	ID string `path:"id" doc:"The run's id, or ID_INDEX for a task of a batch job's array."`
}

func (p RunPath) run(r store.Reader) (*store.Run, error) {
	text, index, isTask := strings.Cut(p.ID, "_")
	id, err := store.ParseRunID(text)
	switch {
	case err != nil:
		return nil, fmt.Errorf("run %.40q %w", p.ID, store.ErrNotFound)
	case isTask:
		return r.ArrayTask(id, index)
	}
	return r.Run(id)
}

// AsOf lets several reads of a run see the same moment.
type AsOf struct {
	RunPath
	Until string `query:"until" doc:"A cursor of the run. What came after it is left out, for the stream to deliver."`
}

// viewAsOf calls read in one snapshot, with the run and the last cursor that its answer may include.
func viewAsOf[T any](ctx context.Context, e *edge, in AsOf, read func(r store.Reader, run *store.Run, until int64) (T, error)) (T, error) {
	return store.Get(ctx, e.server.Store, func(r store.Reader) (answer T, err error) {
		run, err := in.run(r)
		if err != nil {
			return answer, err
		}
		last, err := r.Cursor(run.ID)
		if err != nil {
			return answer, err
		}
		until, err := parseCursor("until", in.Until, last)
		if err != nil {
			return answer, err
		}
		return read(r, run, min(until, last))
	})
}

// Paging is how a list is read in parts.
type Paging struct {
	Limit  int    `query:"limit" minimum:"1" maximum:"5000" default:"100"`
	Cursor string `query:"cursor" doc:"The value of next in the previous page."`
}

// trim cuts a list that was read with one item more than limit, and returns the
// cursor of the next page, if there is one.
func trim[T any](items []T, limit int, cursor func(last *T) string) ([]T, string) {
	if len(items) <= limit {
		return items, ""
	}
	return items[:limit], cursor(&items[limit-1])
}

// parseCursor reads a cursor, or returns otherwise if there is none.
func parseCursor(field, text string, otherwise int64) (int64, error) {
	if text == "" {
		return otherwise, nil
	}
	cursor, err := strconv.ParseInt(text, 10, 64)
	if err != nil || cursor < 0 {
		return 0, spec.InvalidField(field, "%.40q is not a cursor; pass one that the server gave", text)
	}
	return cursor, nil
}

// unset is the default of an optional number, such as a rank, since huma cannot leave a parameter without a value.
const unset = -2

func optional(number int) *int {
	if number == unset {
		return nil
	}
	return &number
}

// longPoll turns a wait_ms parameter into the time for which the request is held.
func longPoll(ms int32) time.Duration {
	return min(time.Duration(ms)*time.Millisecond, wire.MaxKeyWait)
}
