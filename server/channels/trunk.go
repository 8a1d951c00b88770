package channels

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"time"

	"github.com/gorilla/websocket"

	"ringside/wire"
	"ringside/wire/channel"
)

// dialTimeout is how long a worker has to answer a call.
const dialTimeout = 20 * time.Second

// trunk is the connection that has one node's channels. It is apart from the one that has the
// node's heartbeats and output, so that neither can delay the other.
type trunk struct {
	called  chan struct{} // closed once the call was sent, and disconnected is set
	ready   chan struct{} // closed once session is set
	session *channel.Session
	// disconnected is closed when the node's other connection has ended.
	disconnected <-chan struct{}

	// These are under the hub's lock.
	ticket string // empty once it is used
	users  int
	used   bool // since the last check for idleness
}

// session returns a node's session, and calls for one if there is none. Call release when done with it.
func (h *Hub) session(ctx context.Context, node string) (_ *channel.Session, release func(), err error) {
	t, ticket := h.hold(node)
	release = func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		t.users--
		t.used = true
	}
	if ticket != "" {
		t.disconnected = h.workers.Send(node, wire.FromServer{Channels: &wire.ChannelCall{Server: h.server, Ticket: ticket}})
		close(t.called)
	}
	<-t.called
	select {
	case <-t.ready:
		return t.session, release, nil
	case <-t.disconnected:
		err = notConnected(node)
	case <-time.After(dialTimeout):
		err = problem(http.StatusGatewayTimeout, "the worker on %s did not connect for the channel within %v; its log has the cause", node, dialTimeout)
	case <-ctx.Done():
		release() // Others may still wait for the trunk.
		return nil, nil, context.Cause(ctx)
	}
	h.forget(node, t)
	release()
	return nil, nil, err
}

// hold counts one more user of a node's trunk. For a new trunk it also returns the ticket to call with.
func (h *Hub) hold(node string) (_ *trunk, ticket string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	t := h.trunks[node]
	if t == nil {
		ticket = rand.Text()
		t = &trunk{ticket: ticket, called: make(chan struct{}), ready: make(chan struct{})}
		h.trunks[node] = t
	}
	t.users++
	return t, ticket
}

func (h *Hub) forget(node string, t *trunk) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.trunks[node] == t {
		delete(h.trunks, node)
	}
}

// ServeWorker holds the connection with which a worker answered a call, and closes it
// once it is idle, the worker's other connection has ended, or ctx has.
func (h *Hub) ServeWorker(ctx context.Context, conn *websocket.Conn, ticket string) {
	node, t := h.redeem(ticket)
	if t == nil {
		_ = conn.Close()
		return
	}
	t.session = channel.ServerSession(conn)
	defer t.session.Close()
	defer h.forget(node, t)
	close(t.ready)
	<-t.called
	checks := time.Tick(h.idleTimeout)
	for {
		select {
		case <-checks:
			if h.retire(node, t) {
				return
			}
		case <-t.session.Closed():
			return
		case <-t.disconnected:
			return
		case <-ctx.Done():
			return
		}
	}
}

// redeem finds the trunk that waits for a ticket, or returns nil.
func (h *Hub) redeem(ticket string) (node string, _ *trunk) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for node, t := range h.trunks {
		if t.ticket != "" && subtle.ConstantTimeCompare([]byte(t.ticket), []byte(ticket)) == 1 {
			t.ticket = ""
			return node, t
		}
	}
	return "", nil
}

// retire reports whether a trunk is idle, and then gives it no more channels.
func (h *Hub) retire(node string, t *trunk) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	idle := t.users == 0 && !t.used
	t.used = false
	if idle && h.trunks[node] == t {
		delete(h.trunks, node)
	}
	return idle
}
