// Package fleet holds the workers' connections, and notices the nodes that are gone.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"ringside/scheduler/lifecycle"
	"ringside/server/ingest"
	"ringside/server/nodes"
	"ringside/server/secrets"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// Fleet is the connected workers.
type Fleet struct {
	store       *store.Store
	server      string
	nodes       *nodes.Registry
	lifecycle   *lifecycle.Manager
	ingest      *ingest.Ingest
	secrets     *secrets.Vault
	nodeTimeout time.Duration
	log         *slog.Logger

	heard atomic.Int64
	// disconnected has a value after a worker's disconnection is recorded.
	disconnected chan struct{}

	mu      sync.Mutex
	links   map[string]*link // by node
	address string           // at which workers on other machines reach this one; empty until one has
}

// New returns a fleet with no workers.
func New(s *store.Store, server string, registry *nodes.Registry, attempts *lifecycle.Manager, in *ingest.Ingest, vault *secrets.Vault, nodeTimeout time.Duration, log *slog.Logger) *Fleet {
	return &Fleet{store: s, server: server, nodes: registry, lifecycle: attempts, ingest: in, secrets: vault, nodeTimeout: nodeTimeout, log: log,
		disconnected: make(chan struct{}, 1), links: map[string]*link{}}
}

const (
	helloTimeout = 30 * time.Second
	maxSlots     = 4096
	maxCPUs      = 1 << 16
)

// heartbeat is short enough that a silent connection is noticed within the node timeout.
func (f *Fleet) heartbeat() time.Duration {
	return min(max(f.nodeTimeout/wire.MissedHeartbeats, 250*time.Millisecond), 5*time.Second)
}

// briefSilence is how long a failed attempt waits for a silent node. It outlasts a heartbeat, and a worker's pause between tries to connect.
func (f *Fleet) briefSilence() time.Duration { return f.heartbeat() + 2*time.Second }

// Heard is when any worker was last heard by this server.
func (f *Fleet) Heard() store.Time { return store.Time(f.heard.Load()) }

// HangUp ends every connection, so that the workers register again.
func (f *Fleet) HangUp() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, l := range f.links {
		_ = l.conn.Close()
	}
}

// Serve speaks to one worker until it hangs up or valid ends, and closes the connection.
// ctx is the server's, and valid ends with it or with the worker's token.
func (f *Fleet) Serve(ctx, valid context.Context, conn *websocket.Conn) {
	defer conn.Close()
	defer context.AfterFunc(valid, func() { _ = conn.Close() })()

	l := &link{fleet: f, conn: conn, patience: helloTimeout, done: make(chan struct{})}
	first, err := l.receive()
	if err != nil {
		return
	}
	if err := f.greet(l, first.Hello); err != nil {
		f.log.Warn("worker refused", "from", conn.RemoteAddr().String(), "reason", err)
		_ = l.send(wire.FromServer{Refusal: err.Error()})
		return
	}
	defer f.release(ctx, l)
	err = l.run(ctx)
	if taken, is := errors.AsType[nodes.NameTaken](err); is {
		_ = l.send(wire.FromServer{Refusal: taken.Error()})
	}
	if ctx.Err() == nil {
		f.log.Warn("worker disconnected", "node", l.hello.Name, "reason", err)
	}
}

// greet takes a worker's hello. Its error is the reason for refusing the worker.
func (f *Fleet) greet(l *link, hello *wire.Hello) error {
	if err := checkHello(hello); err != nil {
		return err
	}
	l.hello = *hello
	l.patience = wire.MissedHeartbeats * f.heartbeat()
	f.learnAddress(l)
	return f.admit(l)
}

func checkHello(h *wire.Hello) error {
	switch {
	case h == nil:
		return fmt.Errorf("the first message must be a hello of protocol %d", wire.Version)
	case h.Protocol != wire.Version:
		return fmt.Errorf("the worker speaks protocol %d and the server %d; run the server's version of ringside on the node", h.Protocol, wire.Version)
	case !spec.ValidNodeName(h.Name):
		return fmt.Errorf("%.60q is not a node's name; give --name with %s", h.Name, spec.NodeNameRule)
	case h.Slots < 0 || h.Slots > maxSlots:
		return fmt.Errorf("a node has from 0 to %d slots, not %d; lower --slots", maxSlots, h.Slots)
	case h.Resources.CPUs < 0 || h.Resources.CPUs > maxCPUs:
		return fmt.Errorf("a node has from 0 to %d cores, not %d", maxCPUs, h.Resources.CPUs)
	case !slices.Contains([]spec.DeviceKind{spec.DeviceCPU, spec.DeviceCUDA, spec.DeviceROCm, spec.DeviceAscend}, h.Device):
		return fmt.Errorf("this server does not know the device %.20q; upgrade it", h.Device)
	}
	return nil
}

// admit makes l its node's connection. An earlier one of the same worker is
// hung up and waited for, so that its disconnection is recorded first.
func (f *Fleet) admit(l *link) error {
	for {
		f.mu.Lock()
		earlier := f.links[l.hello.Name]
		if earlier == nil {
			if l.local() {
				l.hello.Address = cmp.Or(f.address, l.hello.Address)
			}
			f.links[l.hello.Name] = l
		}
		f.mu.Unlock()
		switch {
		case earlier == nil:
			return nil
		case earlier.hello.WorkerID != l.hello.WorkerID && !earlier.leaving.Load():
			return fmt.Errorf("another worker is connected as %s, from %s; give this one its own --name", l.hello.Name, earlier.hello.Address)
		}
		_ = earlier.conn.Close()
		<-earlier.done
	}
}

// release records the disconnection. It keeps trying, because a node that the
// database takes for connected would be given runs and never be lost.
func (f *Fleet) release(ctx context.Context, l *link) {
	l.leaving.Store(true)
	_ = l.conn.Close()
	for l.registered && ctx.Err() == nil && f.nodes.Disconnect(ctx, l.hello.Name, l.heard) != nil {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
	f.mu.Lock()
	delete(f.links, l.hello.Name)
	f.mu.Unlock()
	close(l.done)
	select {
	case f.disconnected <- struct{}{}:
	default:
	}
}
