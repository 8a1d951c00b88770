package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"ringside/spec"
	"ringside/wire"
	"ringside/wire/channel"
	"ringside/worker/attempt"
)

// channelHandler is the node's end of one kind of channel. An error before it calls accept refuses
// the channel, and one after that closes it with the error's text. When ctx ends, reading fails at
// once, and writing after [channel.Grace].
type channelHandler func(ctx context.Context, a *attempt.Allocation, open wire.OpenChannel, accept func() channel.Conn) error

var channelHandlers = map[spec.ChannelKind]channelHandler{
	spec.ChannelForward: forward,
	spec.ChannelExec:    attempt.ServeSession,
	spec.ChannelShell:   attempt.ServeSession,
}

// serveChannels answers the server's call, and serves channels until the server hangs up or ctx ends.
func (w *worker) serveChannels(ctx context.Context, call wire.ChannelCall) {
	conn, err := w.node.Server.ConnectChannels(ctx, call)
	if err != nil {
		w.log.Warn("cannot connect to the server for a terminal or a tunnel", "error", err)
		return
	}
	var handlers sync.WaitGroup
	defer handlers.Wait()
	session := channel.WorkerSession(conn)
	defer session.Close()
	defer context.AfterFunc(ctx, func() { _ = session.Close() })()
	for {
		stream, err := session.Accept()
		if err != nil {
			return
		}
		handlers.Go(func() { stream.Finish(w.serveChannel(stream)) })
	}
}

func (w *worker) serveChannel(stream *channel.Stream) error {
	open, err := stream.Request()
	if err != nil {
		return err
	}
	handle := channelHandlers[open.Kind]
	if handle == nil {
		return fmt.Errorf("the worker on %s is too old for %q; upgrade it", w.hello.Name, open.Kind)
	}
	ended := errors.New("the run's processes on " + w.hello.Name + " have ended")
	allocation := w.allocation(open.AttemptID)
	if allocation == nil || allocation.Occupied().Err() != nil {
		return ended
	}
	defer context.AfterFunc(allocation.Occupied(), func() { stream.Abort(ended) })()
	return handle(stream.Context(), allocation, open, func() channel.Conn {
		stream.Ready()
		return stream
	})
}

// allocation finds an attempt's allocation, or returns nil.
func (w *worker) allocation(attemptID string) *attempt.Allocation {
	w.mu.Lock()
	defer w.mu.Unlock()
	i := slices.IndexFunc(w.allocations, func(a *attempt.Allocation) bool { return a.ID() == attemptID })
	if i < 0 {
		return nil
	}
	return w.allocations[i]
}
