package api

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gorilla/websocket"

	"ringside/spec"
	"ringside/store"
)

const (
	// framePatience is how long a follower may take no frame before it is dropped.
	framePatience = 30 * time.Second
	pingEvery     = 15 * time.Second
)

func (e *edge) addStreamRoute() {
	add(e, route{id: "stream", method: http.MethodGet, path: "/stream", summary: "Follow a run, or the cluster, over a websocket", policy: policy{roles: readers},
		response: &huma.Response{Description: "After the upgrade, each text message is one frame.", Content: content(schemaOf[spec.Frame](e), "application/json")},
	}, e.follow)
}

type streamInput struct {
	Run   string `query:"run" doc:"The run to follow. Without it, the stream carries the run and node frames of the whole cluster."`
	After string `query:"after" doc:"The cursor to go on from. By default a run is replayed from its start, and the cluster followed from now."`
}

// start finds the stream that is asked for, and the cursor to follow it from.
func (in *streamInput) start(r store.Reader) (id, after int64, err error) {
	if in.Run == "" {
		after, err = r.Cursor(store.ClusterStream)
	} else if id, err = store.ParseRunID(in.Run); err == nil {
		_, err = r.Cursor(id)
	}
	if err == nil {
		after, err = parseCursor("after", in.After, after)
	}
	return id, after, err
}

func (e *edge) follow(ctx context.Context, in *streamInput) (*huma.StreamResponse, error) {
	var id, after int64
	err := e.server.Store.View(ctx, func(r store.Reader) (err error) {
		id, after, err = in.start(r)
		return err
	})
	if err != nil {
		return nil, err
	}
	return e.upgrade(ctx, func(valid context.Context, conn *websocket.Conn) {
		following, stop := context.WithCancel(valid)
		var tasks sync.WaitGroup
		tasks.Go(func() { defer stop(); awaitHangUp(conn) })
		tasks.Go(func() { ping(following, conn) })
		err := e.server.Streams.Follow(following, id, after, func(frames [][]byte) (err error) {
			for i := 0; i < len(frames) && err == nil; i++ {
				err = errors.Join(following.Err(), conn.SetWriteDeadline(time.Now().Add(framePatience)))
				if err == nil {
					err = conn.WriteMessage(websocket.TextMessage, frames[i])
				}
			}
			return err
		})
		code, reason := websocket.CloseGoingAway, "reconnect with the last cursor"
		if errors.Is(err, store.ErrCursor) {
			code, reason = spec.CloseStaleCursor, err.Error()
		}
		_ = conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(code, reason), time.Now().Add(time.Second))
		_ = conn.Close()
		tasks.Wait()
	})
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
	for ticks := time.Tick(pingEvery); ; {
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

var upgrader = websocket.Upgrader{
	CheckOrigin:     func(*http.Request) bool { return true }, // the policy has checked it wherever a cookie is the credential
	WriteBufferPool: &sync.Pool{},
	Error: func(w http.ResponseWriter, _ *http.Request, status int, err error) {
		writeProblem(w, newProblem(status, "this route is a websocket: %v", err))
	},
}

// upgrade is the output of a websocket route. serve closes the connection, at the latest when valid ends with the caller's token.
func (e *edge) upgrade(ctx context.Context, serve func(valid context.Context, conn *websocket.Conn)) (*huma.StreamResponse, error) {
	return raw(func(w http.ResponseWriter, r *http.Request) {
		if conn, err := upgrader.Upgrade(w, r, nil); err == nil {
			valid, stop := e.server.Access.WhileValid(ctx, callOf(ctx).token)
			defer stop()
			serve(valid, conn)
		}
	})
}
