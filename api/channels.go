package api

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gorilla/websocket"

	"ringside/server/channels"
	"ringside/server/peers"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
	"ringside/wire/channel"
)

func (e *edge) addChannelRoutes() {
	add(e, route{id: "openChannel", method: http.MethodGet, path: "/runs/{id}/channels/{kind}", policy: policy{roles: writers},
		summary: "Open a terminal or a tunnel to a rank of your own run, over a websocket",
		response: &huma.Response{
			Description: "After the upgrade, send the kind's request as one text message. Binary messages then have the bytes, and each text message is one of these.",
			Content:     content(schemaOf[spec.ChannelMessage](e), "application/json"),
		},
	}, e.openChannel)
	add(e, route{id: "connectChannels", method: http.MethodGet, path: strings.TrimPrefix(wire.ChannelsPath, Prefix), policy: policy{roles: workers}}, e.connectChannels)
}

type openChannelInput struct {
	RunPath
	Kind string `path:"kind" doc:"What is at the node's end, such as forward."`
	Rank int    `query:"rank" minimum:"0" doc:"The rank whose node the channel leads to."`
	Node string `query:"node" doc:"In place of rank: one of the run's nodes."`
}

func (e *edge) openChannel(ctx context.Context, in *openChannelInput) (*huma.StreamResponse, error) {
	run, err := e.privateRun(ctx, in.RunPath)
	if err != nil {
		return nil, err
	}
	target, err := store.Get(ctx, e.server.Store, func(r store.Reader) (channels.Target, error) {
		return channels.Find(r, run, in.Rank, in.Node, spec.ChannelKind(in.Kind))
	})
	if err != nil {
		return nil, err
	}
	if target.Server != e.server.Member.ID {
		return e.relay(ctx, target.Server)
	}
	token := callOf(ctx).token
	return raw(func(w http.ResponseWriter, r *http.Request) {
		release, err := e.server.Channels.Reserve(token.UserName)
		if err != nil {
			writeProblem(w, e.translate(ctx, err))
			return
		}
		defer release()
		e.upgradeChannel(w, r, func(valid context.Context, conn *websocket.Conn) {
			e.server.Channels.Serve(valid, channel.NewSocket(conn), token, target, func(reason error) error {
				return &e.explainClosing(ctx, valid, reason).Problem
			})
		})
	})
}

// explainClosing is what a client is told of its channel's end. valid ends with ctx, or with the client's token.
func (e *edge) explainClosing(ctx, valid context.Context, reason error) *problem {
	switch {
	case ctx.Err() != nil:
		return newProblem(http.StatusServiceUnavailable, "the server is shutting down")
	case valid.Err() != nil:
		return newProblem(http.StatusUnauthorized, "the token was revoked")
	case errors.Is(reason, channel.ErrNodeLost), errors.Is(reason, channel.ErrLost), errors.Is(reason, net.ErrClosed):
		return newProblem(http.StatusServiceUnavailable, "%v", reason)
	}
	return e.translate(ctx, reason)
}

type connectChannelsInput struct {
	Server string `query:"server" required:"true"`
	Ticket string `query:"ticket" required:"true"`
}

func (e *edge) connectChannels(ctx context.Context, in *connectChannelsInput) (*huma.StreamResponse, error) {
	if in.Server != e.server.Member.ID {
		return e.relay(ctx, in.Server)
	}
	return raw(func(w http.ResponseWriter, r *http.Request) {
		e.upgradeChannel(w, r, func(valid context.Context, conn *websocket.Conn) {
			e.server.Channels.ServeWorker(valid, conn, in.Ticket)
		})
	})
}

// upgradeChannel is like [edge.upgrade], with buffers for bulk.
func (e *edge) upgradeChannel(w http.ResponseWriter, r *http.Request, serve socketFunc) {
	upgrader := upgrader
	upgrader.WriteBufferSize = channel.WriteBufferBytes
	upgrader.WriteBufferPool = channel.WriteBuffers
	e.upgrade(w, r, upgrader, nil, serve)
}

const advertiseAdvice = "give each server an --advertise URL at which the others reach it"

// relay is the output of a route whose websocket belongs on another server. A request is passed on only once.
func (e *edge) relay(ctx context.Context, serverID string) (*huma.StreamResponse, error) {
	switch peers.RelayedTo(callOf(ctx).request) {
	case "":
	case e.server.Member.ID:
		return nil, newProblem(http.StatusServiceUnavailable, "the node has just moved to another server; try again")
	default:
		return nil, newProblem(http.StatusBadGateway, "the address of the server that has the node leads to another server; %s", advertiseAdvice)
	}
	servers, err := store.Get(ctx, e.server.Store, store.Reader.Servers)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(servers, func(s store.Server) bool { return s.ID == serverID })
	if i < 0 {
		return nil, newProblem(http.StatusServiceUnavailable, "the server that had the node has gone; try again")
	}
	return raw(func(w http.ResponseWriter, r *http.Request) {
		if err := peers.Relay(w, r, servers[i]); err != nil {
			writeProblem(w, newProblem(http.StatusBadGateway, "cannot reach the server that has the node, at %s: %v; if it is up, %s", servers[i].Address, err, advertiseAdvice))
		}
	})
}
