package api

import (
	"cmp"
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"ringside/formats/ranklog"
	"ringside/spec"
	"ringside/store"
)

// CursorHeader carries the cursor of an answer that is not JSON.
const CursorHeader = "Ringside-Cursor"

func (e *edge) addLogRoutes() {
	add(e, route{id: "getLogs", method: http.MethodGet, path: "/runs/{id}/logs", summary: "Read a run's log as text", policy: policy{roles: readers},
		response: &huma.Response{
			Description: "With rank, exactly what that rank wrote. Without, all ranks' lines, each behind its [rank].",
			Headers:     map[string]*huma.Param{CursorHeader: {Schema: &huma.Schema{Type: "string"}}},
			Content:     content(&huma.Schema{Type: "string"}, "text/plain"),
		},
	}, e.getLogs)
	add(e, route{id: "getLogChunks", method: http.MethodGet, path: "/runs/{id}/log-chunks", summary: "Read the end of a run's log as chunks",
		policy: policy{roles: readers}}, e.getLogChunks)
	add(e, route{id: "searchLog", method: http.MethodGet, path: "/runs/{id}/log-lines", summary: "Search a run's log", policy: policy{roles: readers}}, e.searchLog)
	add(e, route{id: "getEnvironment", method: http.MethodGet, path: "/runs/{id}/environment", summary: "Read the variables that a rank of your own run was started with",
		policy: policy{roles: writers}}, e.getEnvironment)
}

// LogQuery selects part of a run's log.
type LogQuery struct {
	AsOf
	Rank    int `query:"rank" default:"-2" doc:"Only this rank. By default, all."`
	Attempt int `query:"attempt" minimum:"1" doc:"Default: the current one."`
}

func (q *LogQuery) filter(_ store.Reader, run *store.Run, until int64) (store.LogFilter, error) {
	f := store.LogFilter{RunID: run.ID, Attempt: cmp.Or(q.Attempt, run.Attempt), Rank: rankFilter(q.Rank), Until: until}
	switch ranks := run.Spec.Processes(); {
	case f.Rank != nil && (q.Rank < 0 || q.Rank >= ranks):
		return f, spec.InvalidField("rank", "%d is not one of the run's ranks; use 0 to %d", q.Rank, ranks-1)
	case q.Attempt > max(run.Attempt, 1):
		return f, spec.InvalidField("attempt", "%d has not happened; the run has had %s", q.Attempt, spec.Count(run.Attempt, "attempt"))
	}
	return f, nil
}

func (e *edge) getLogs(ctx context.Context, in *LogQuery) (*huma.StreamResponse, error) {
	filter, err := viewAsOf(ctx, e, in.AsOf, in.filter)
	if err != nil {
		return nil, err
	}
	return raw(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set(CursorHeader, store.FormatID(filter.Until))
		text := ranklog.NewWriter(w, nil)
		if filter.Rank == nil {
			text = ranklog.NewWriter(w, ranklog.Prefix)
		}
		for chunk, err := range e.server.Store.Log(ctx, filter) {
			if err != nil {
				_ = e.translate(ctx, err)
				panic(http.ErrAbortHandler) // the status has gone out, so only a broken answer can say that the log is not whole
			}
			if text.Write(chunk.Rank, chunk.FirstByte, chunk.Data) != nil {
				return
			}
		}
		_ = text.Flush() // the client has gone
	})
}

type logChunksInput struct {
	LogQuery
	MaxBytes int `query:"max_bytes" minimum:"1" maximum:"8388608" default:"262144" doc:"Whole chunks are added until they hold this much."`
}

func (e *edge) getLogChunks(ctx context.Context, in *logChunksInput) (*body[spec.LogChunkList], error) {
	filter, err := viewAsOf(ctx, e, in.AsOf, in.filter)
	if err != nil {
		return nil, err
	}
	chunks, more, err := e.server.Store.LogTail(ctx, filter, in.MaxBytes)
	if err != nil {
		return nil, err
	}
	list := spec.LogChunkList{Chunks: []spec.LogChunk{}, Cursor: store.FormatID(filter.Until)}
	for _, chunk := range chunks {
		list.Chunks = append(list.Chunks, chunk.Describe())
	}
	if more {
		list.Next = store.FormatID(chunks[0].Seq - 1)
	}
	return reply(list, nil)
}

type environmentInput struct {
	RunPath
	Rank    int `query:"rank" minimum:"0" maximum:"1000000000"`
	Attempt int `query:"attempt" minimum:"1" maximum:"1000000000" doc:"Default: the current one."`
}

// getEnvironment is for the run's owner only, since the worker's own variables may hold credentials.
func (e *edge) getEnvironment(ctx context.Context, in *environmentInput) (*body[spec.Environment], error) {
	run, err := e.ownRun(ctx, in.RunPath)
	if err != nil {
		return nil, err
	}
	return reply(store.Get(ctx, e.server.Store, func(r store.Reader) (spec.Environment, error) {
		attempt, err := r.AttemptOf(run.ID, cmp.Or(in.Attempt, run.Attempt))
		if err != nil {
			return spec.Environment{}, err
		}
		return r.Environment(attempt, in.Rank)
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
