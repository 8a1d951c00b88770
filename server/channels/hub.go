// Package channels joins users' terminals and tunnels to the nodes that are connected to this server.
package channels

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"ringside/store"
	"ringside/wire"
	"ringside/wire/channel"
)

// The most channels that one server carries.
const (
	MaxPerUser   = 256
	MaxPerServer = channel.MaxStreams
)

// openTimeout is how long a worker may take to accept or refuse a channel.
const openTimeout = time.Minute

// Workers reaches the workers that are connected to this server.
type Workers interface {
	// Send returns a channel that is closed when the connection that took the message has ended.
	Send(node string, message wire.FromServer) (disconnected <-chan struct{})
}

// Hub is one server's channels.
type Hub struct {
	store   *store.Store
	server  string
	workers Workers
	// idleTimeout is how often each trunk is checked. One that has had no channel since the last check is closed.
	idleTimeout time.Duration

	mu     sync.Mutex
	trunks map[string]*trunk // by node
	byUser map[string]int
	total  int
}

// NewHub returns a hub with no channels.
func NewHub(s *store.Store, server string, workers Workers) *Hub {
	return &Hub{store: s, server: server, workers: workers, idleTimeout: time.Minute, trunks: map[string]*trunk{}, byUser: map[string]int{}}
}

// Reserve takes a place among a user's channels. Call release when the channel has ended.
func (h *Hub) Reserve(user string) (release func(), err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byUser[user] >= MaxPerUser {
		return nil, problem(http.StatusTooManyRequests, "%s has %d terminals and forwarded connections open, which is the limit; close some", user, MaxPerUser)
	}
	if h.total >= MaxPerServer {
		return nil, problem(http.StatusTooManyRequests, "the server has %d terminals and forwarded connections open, which is its limit; try again later", MaxPerServer)
	}
	h.byUser[user]++
	h.total++
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.total--
		h.byUser[user]--
		if h.byUser[user] == 0 {
			delete(h.byUser, user)
		}
	}, nil
}

// Serve carries one channel until either end closes it or ctx ends, and closes the socket.
// explain turns the reason into what the client is told.
func (h *Hub) Serve(ctx context.Context, socket *channel.Socket, token *store.Token, target Target, explain func(error) error) {
	defer socket.Close()
	// A client that reads nothing cannot be told why its channel ends.
	hangUpSoon := func() {
		select {
		case <-time.After(channel.Grace):
			_ = socket.Close()
		case <-socket.Context().Done():
		}
	}
	defer context.AfterFunc(ctx, hangUpSoon)()

	stream, release, err := h.open(ctx, socket, token, target)
	if err != nil {
		defer time.AfterFunc(channel.Grace, func() { _ = socket.Close() }).Stop()
		_ = socket.Finish(explain(err))
		_ = socket.Wait()
		return
	}
	defer release()
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	defer context.AfterFunc(socket.Context(), func() { _ = stream.Close() })()
	defer context.AfterFunc(stream.Context(), func() {
		if stream.Err() != nil {
			hangUpSoon()
		}
	})()
	carry(socket, stream, explain)
}

// open reads the client's request, audits it, and takes it to the worker.
func (h *Hub) open(ctx context.Context, socket *channel.Socket, token *store.Token, target Target) (_ *channel.Stream, release func(), err error) {
	request, err := socket.Request()
	if err != nil {
		return nil, nil, err
	}
	detail, err := kinds[target.Kind](target.Run, request)
	if err != nil {
		return nil, nil, err
	}
	if err := h.audit(ctx, token, target, detail); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, openTimeout, problem(http.StatusGatewayTimeout, "the worker on %s did not answer within %v", target.Node, openTimeout))
	defer cancel()
	session, release, err := h.session(ctx, target.Node)
	if err != nil {
		return nil, nil, err
	}
	stream, err := session.Open(ctx, wire.OpenChannel{Kind: target.Kind, AttemptID: target.Attempt.ID, Rank: target.Rank(), Request: request})
	if err != nil {
		release()
		return nil, nil, err
	}
	return stream, release, nil
}

func (h *Hub) audit(ctx context.Context, token *store.Token, target Target, detail string) error {
	return h.store.Record(ctx, store.Change{
		UserName: token.UserName, TokenName: token.Name,
		Action: string(target.Kind), Target: fmt.Sprint("/runs/", target.Run.ID), Detail: target.describe() + ": " + detail,
	})
}

// carry passes bytes both ways. It returns once the client has hung up, since closing
// the socket any sooner could discard what the client has yet to read.
func carry(socket *channel.Socket, stream *channel.Stream, explain func(error) error) {
	_ = socket.Ready() // If the client has gone, the first read says so.
	clientErr := make(chan error, 1)
	var toNode sync.WaitGroup
	defer toNode.Wait()
	toNode.Go(func() {
		_, _ = channel.Copy(stream, socket)
		clientErr <- socket.Wait()
		_ = stream.Close()
	})

	if _, err := channel.Copy(socket, stream); err == nil {
		<-stream.Context().Done()
	}
	_ = stream.Close()
	reason := stream.Err()
	select {
	case err := <-clientErr:
		reason = err
	default:
	}
	if errors.Is(reason, channel.ErrLost) {
		return
	}
	if reason != nil {
		reason = explain(reason)
	}
	_ = socket.Finish(reason)
}
