package api

import (
	"context"
	"net/http"
	"sync"

	"github.com/gorilla/websocket"
)

var upgrader = websocket.Upgrader{
	CheckOrigin:     func(*http.Request) bool { return true }, // the policy has checked it wherever a cookie is the credential
	WriteBufferPool: &sync.Pool{},
	Error: func(w http.ResponseWriter, _ *http.Request, status int, err error) {
		writeProblem(w, newProblem(status, "this route is a websocket: %v", err))
	},
}

// socketFunc serves a websocket and closes it, at the latest when valid ends with the caller's token or session.
type socketFunc func(valid context.Context, conn *websocket.Conn)

// upgrade turns a request into a websocket, and serves it. header is added to the handshake's answer.
func (e *edge) upgrade(w http.ResponseWriter, r *http.Request, upgrader websocket.Upgrader, header http.Header, serve socketFunc) {
	conn, err := upgrader.Upgrade(w, r, header)
	if err != nil {
		return // Upgrade has answered
	}
	valid, stop := e.whileValid(r.Context())
	defer stop()
	serve(valid, conn)
}
