package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"ringside/formats/ranklog"
	"ringside/spec"
	"ringside/store"
)

// CursorHeader carries the cursor of an answer that is not JSON.
const CursorHeader = "Ringside-Cursor"

const jsonLinesType = "application/x-ndjson"

func (e *edge) addLogRoutes() {
	add(e, route{id: "getLogs", method: http.MethodGet, path: "/runs/{id}/logs", summary: "Read a run's log as text", policy: policy{roles: readers},
		response: &huma.Response{
			Description: "With rank, exactly what that rank wrote. With world_rank, that world rank's lines. With neither, all ranks' lines, each behind its [rank].",
			Headers:     map[string]*huma.Param{CursorHeader: {Schema: &huma.Schema{Type: "string"}}},
			Content:     content(&huma.Schema{Type: "string"}, "text/plain"),
		},
	}, e.getLogs)
	add(e, route{id: "getLogChunks", method: http.MethodGet, path: "/runs/{id}/log-chunks", summary: "Read the end of a run's log as chunks",
		policy: policy{roles: readers}}, e.getLogChunks)
	add(e, route{id: "searchLog", method: http.MethodGet, path: "/runs/{id}/log-lines", summary: "Search a run's log", policy: policy{roles: readers}}, e.searchLog)
	add(e, route{id: "searchLogWithProgress", method: http.MethodGet, path: "/runs/{id}/log-search", summary: "Search a run's log, with reports of progress",
		policy: policy{roles: readers},
		response: &huma.Response{
			Description: "One report on each line. Close the connection to stop the search.",
			Content:     content(schemaOf[spec.LogSearch](e), jsonLinesType),
		},
	}, e.searchLogWithProgress)
	add(e, route{id: "getEnvironment", method: http.MethodGet, path: "/runs/{id}/environment", summary: "Read the variables that a rank of your own run was started with",
		policy: policy{roles: writers}}, e.getEnvironment)
}

// LogSource selects whose output is read.
type LogSource struct {
	Rank    int `query:"rank" default:"-2" doc:"Only the output of this rank. By default, all."`
	Attempt int `query:"attempt" minimum:"1" doc:"Only the output of this attempt. Default: the current one, or in a stream all."`
}

func (q *LogSource) filter(_ store.Reader, run *store.Run, until int64) (store.LogFilter, error) {
	f := store.LogFilter{RunID: run.ID, Attempt: cmp.Or(q.Attempt, run.Attempt), Rank: optional(q.Rank), Until: until}
	switch ranks := run.Spec.Processes(); {
	case f.Rank != nil && (q.Rank < 0 || q.Rank >= ranks && run.Spec.Slurm == nil): // A batch job's tasks follow its script.
		return f, spec.InvalidField("rank", "%d is not one of the run's ranks; use 0 to %d", q.Rank, ranks-1)
	case q.Attempt > max(run.Attempt, 1):
		return f, spec.InvalidField("attempt", "%d has not happened; the run has had %s", q.Attempt, spec.Count(run.Attempt, "attempt"))
	}
	return f, nil
}

// LogQuery selects part of a run's log.
type LogQuery struct {
	AsOf
	LogSource
}

// LogLines selects lines of a run's log.
type LogLines struct {
	LogSource
	WorldRank int `query:"world_rank" default:"-2" doc:"Only the lines that can be told to be this world rank's."`
	Tail      int `query:"tail" default:"-2" doc:"Only this many lines from the end."`
}

func (q *LogLines) query(r store.Reader, run *store.Run, until int64) (store.LogQuery, error) {
	filter, err := q.filter(r, run, until)
	if err != nil {
		return store.LogQuery{}, err
	}
	query := store.LogQuery{LogFilter: filter, WorldRank: optional(q.WorldRank), Tail: optional(q.Tail)}
	switch {
	case query.Tail != nil && q.Tail < 0:
		return query, spec.InvalidField("tail", "%d is not a number of lines; use 0 or more", q.Tail)
	case query.WorldRank == nil:
		return query, nil
	case q.WorldRank < 0:
		return query, spec.InvalidField("world_rank", "%d is not a world rank; they count from 0", q.WorldRank)
	case run.Imported || run.Spec.Launch == spec.LaunchPerNode || run.Spec.Launch == spec.LaunchLeader:
		// Only the launcher knows how many ranks there are and where, so every process's prefixes are read.
		return query, nil
	case q.WorldRank >= run.Spec.Ranks():
		return query, spec.InvalidField("world_rank", "%d is not one of the run's world ranks; use 0 to %d", q.WorldRank, run.Spec.Ranks()-1)
	case filter.Rank != nil && q.Rank != q.WorldRank:
		return query, spec.InvalidField("world_rank", "%d is the whole of rank %[1]d, and not part of rank %d; leave rank out", q.WorldRank, q.Rank)
	}
	query.Rank = query.WorldRank // the process is the world rank
	query.WorldRank = nil
	return query, nil
}

type logsInput struct {
	AsOf
	LogLines
}

func (e *edge) getLogs(ctx context.Context, in *logsInput) (*huma.StreamResponse, error) {
	query, err := viewAsOf(ctx, e, in.AsOf, in.query)
	if err != nil {
		return nil, err
	}
	return raw(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set(CursorHeader, store.FormatID(query.Until))
		err := e.writeLog(ctx, w, query)
		if errors.Is(err, store.ErrNoWorldRanks) {
			err = spec.InvalidField("world_rank", "%d's lines cannot be told apart: %s", in.WorldRank, spec.NoWorldRankAdvice)
		}
		if err != nil {
			e.failAnswer(ctx, w, err)
		}
	})
}

func (e *edge) writeLog(ctx context.Context, w io.Writer, query store.LogQuery) error {
	text := ranklog.NewWriter(w, nil)
	if query.Rank == nil {
		text = ranklog.NewWriter(w, ranklog.Prefix)
	}
	if query.Tail != nil {
		text.StartMidway()
	}
	for chunk, err := range e.server.Store.ReadLog(ctx, query) {
		if err != nil {
			return err
		}
		if query.WorldRank != nil {
			_, err = w.Write(chunk.Data)
		} else {
			err = text.Write(chunk.Verbatim())
		}
		if err != nil {
			return errClientGone
		}
	}
	if text.Flush() != nil {
		return errClientGone
	}
	return nil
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

type searchLogInput struct {
	LogQuery
	Text  string `query:"q" maxLength:"500" doc:"Only lines that hold this text, in any case."`
	From  int    `query:"from_line" minimum:"1" doc:"Only lines from this number on."`
	Limit int    `query:"limit" minimum:"1" maximum:"1000" default:"200"`
}

func (in *searchLogInput) search() store.LineSearch {
	return store.LineSearch{Text: in.Text, From: in.From, Limit: in.Limit}
}

func (e *edge) searchLog(ctx context.Context, in *searchLogInput) (*body[spec.LogLineList], error) {
	filter, err := viewAsOf(ctx, e, in.AsOf, in.filter)
	if err != nil {
		return nil, err
	}
	return reply(e.server.Store.SearchLog(ctx, filter, in.search()))
}

func (e *edge) searchLogWithProgress(ctx context.Context, in *searchLogInput) (*huma.StreamResponse, error) {
	filter, err := viewAsOf(ctx, e, in.AsOf, in.filter)
	if err != nil {
		return nil, err
	}
	return raw(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", jsonLinesType)
		search := in.search()
		search.Report = func(progress spec.LogSearch) error {
			if json.NewEncoder(w).Encode(progress) != nil || http.NewResponseController(w).Flush() != nil {
				return errClientGone
			}
			return nil
		}
		if _, err := e.server.Store.SearchLog(ctx, filter, search); err != nil {
			e.failAnswer(ctx, w, err)
		}
	})
}
