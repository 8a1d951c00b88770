package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gorilla/websocket"

	"ringside/server/stream"
	"ringside/spec"
	"ringside/store"
)

const (
	// framePatience is how long a follower may take no frame before it is dropped.
	framePatience = 30 * time.Second
	pingEvery     = 15 * time.Second
	// largeFrameBytes is the size from which any frame is worth compressing.
	largeFrameBytes = 16 << 10
)

func (e *edge) addStreamRoute() {
	add(e, route{id: "stream", method: http.MethodGet, path: "/stream", summary: "Follow a run, or the cluster, over a websocket", policy: policy{roles: readers},
		response: &huma.Response{Description: "After the upgrade, each text message is one frame.", Content: content(schemaOf[spec.Frame](e), "application/json")},
	}, e.follow)
}

type streamInput struct {
	Run      string           `query:"run" doc:"The run to follow. Without it, the stream carries the run and node frames of the whole cluster."`
	After    string           `query:"after" doc:"The cursor to go on from. By default a run is replayed from its start, and the cluster, or a run with tail, is followed from now."`
	Types    []spec.FrameType `query:"types" enum:"run,run_change,node,log,metrics,sweep_row,group" doc:"Only frames of these types. Default: all but run_change and group."`
	UntilEnd bool             `query:"until_end" doc:"Close with the code 4200 once the run has ended and all its frames have been sent."`
	LogLines
}

// request finds the stream that is asked for, and the cursor to follow it from.
func (in *streamInput) request(r store.Reader) (stream.Request, error) {
	if in.Run != "" {
		return in.runRequest(r)
	}
	if in.UntilEnd || in.LogLines != (LogLines{LogSource: LogSource{Rank: unset}, WorldRank: unset, Tail: unset}) {
		return stream.Request{}, spec.InvalidField("run", "is needed with rank, world_rank, attempt, tail and until_end")
	}
	last, err := r.Cursor(store.ClusterStream)
	if err != nil {
		return stream.Request{}, err
	}
	after, err := parseCursor("after", in.After, last)
	return stream.Request{Stream: store.ClusterStream, After: after, Filter: store.FrameFilter{Types: in.Types}}, err
}

func (in *streamInput) runRequest(r store.Reader) (stream.Request, error) {
	run, err := RunPath{ID: in.Run}.run(r)
	if err != nil {
		return stream.Request{}, err
	}
	var start int64
	if in.Tail != unset {
		start, err = r.Cursor(run.ID)
		if err != nil {
			return stream.Request{}, err
		}
	}
	after, err := parseCursor("after", in.After, start)
	if err != nil {
		return stream.Request{}, err
	}
	log, err := in.query(r, run, after)
	if err != nil {
		return stream.Request{}, err
	}
	request := stream.Request{
		Stream: run.ID,
		After:  after,
		Filter: store.FrameFilter{Types: in.Types, Attempt: in.Attempt, Rank: log.Rank, WorldRank: log.WorldRank, UntilEnd: in.UntilEnd},
	}
	if log.Tail != nil && (len(in.Types) == 0 || slices.Contains(in.Types, spec.FrameLog)) {
		request.Tail = &log
	}
	return request, nil
}

func (e *edge) follow(ctx context.Context, in *streamInput) (*huma.StreamResponse, error) {
	request, err := store.Get(ctx, e.server.Store, in.request)
	if err != nil {
		return nil, err
	}
	return raw(func(w http.ResponseWriter, r *http.Request) {
		upgrader := upgrader
		// Some browsers drop the connection at a compressed message that comes in fragments.
		upgrader.EnableCompression = r.Header.Get("Origin") == ""
		header := http.Header{CursorHeader: {store.FormatID(request.After)}}
		e.upgrade(w, r, upgrader, header, func(valid context.Context, conn *websocket.Conn) { e.sendFrames(valid, conn, request) })
	})
}

// sendFrames serves one follower, and closes its connection.
func (e *edge) sendFrames(ctx context.Context, conn *websocket.Conn, request stream.Request) {
	ctx, stop := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	tasks.Go(func() {
		defer stop()
		awaitHangUp(conn)
	})
	tasks.Go(func() { ping(ctx, conn) })

	// Compressing small frames takes too long for a follower of all ranks.
	oneRank := request.Filter.Rank != nil || request.Filter.WorldRank != nil
	err := e.server.Streams.Follow(ctx, request, func(frame []byte) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := conn.SetWriteDeadline(time.Now().Add(framePatience)); err != nil {
			return err
		}
		conn.EnableWriteCompression(oneRank || len(frame) >= largeFrameBytes)
		return conn.WriteMessage(websocket.TextMessage, frame)
	})

	closing := websocket.FormatCloseMessage(websocket.CloseGoingAway, "reconnect with the last cursor")
	switch {
	case err == nil:
		closing = websocket.FormatCloseMessage(spec.CloseRunEnded, "the run has ended")
	case errors.Is(err, store.ErrCursor):
		closing = websocket.FormatCloseMessage(spec.CloseStaleCursor, err.Error())
	}
	_ = conn.WriteControl(websocket.CloseMessage, closing, time.Now().Add(time.Second))
	_ = conn.Close()
	tasks.Wait()
}

// awaitHangUp discards what a follower sends, which is how its closing is noticed.
func awaitHangUp(conn *websocket.Conn) {
	conn.SetReadLimit(smallBody)
	for {
		if _, _, err := conn.NextReader(); err != nil {
			return
		}
	}
}

// ping keeps proxies from closing a quiet stream, and lets its follower tell quiet from dead.
func ping(ctx context.Context, conn *websocket.Conn) {
	ticks := time.Tick(pingEvery)
	for {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		if conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(framePatience)) != nil {
			_ = conn.Close()
			return
		}
	}
}
