// Package fleet holds the workers' connections, and notices the nodes that are gone.
package fleet

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"ringside/scheduler"
	"ringside/server/ingest"
	"ringside/server/secrets"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// Fleet is the connected workers.
type Fleet struct {
	store       *store.Store
	scheduler   *scheduler.Scheduler
	ingest      *ingest.Ingest
	secrets     *secrets.Vault
	nodeTimeout time.Duration
	log         *slog.Logger

	mu    sync.Mutex
	links map[string]*link // by node
}

// New returns a fleet with no workers.
func New(s *store.Store, sched *scheduler.Scheduler, in *ingest.Ingest, vault *secrets.Vault, nodeTimeout time.Duration, log *slog.Logger) *Fleet {
	return &Fleet{store: s, scheduler: sched, ingest: in, secrets: vault, nodeTimeout: nodeTimeout, log: log, links: map[string]*link{}}
}

const (
	helloTimeout = 30 * time.Second
	maxSlots     = 4096
	// seenEvery is how often heartbeats reach the database, all in one write.
	seenEvery = 10 * time.Second
)

// heartbeat is short enough that a silent connection is noticed within the node timeout.
func (f *Fleet) heartbeat() time.Duration {
	return min(max(f.nodeTimeout/wire.MissedHeartbeats, 250*time.Millisecond), 5*time.Second)
}

// Run watches for lost nodes until ctx ends. No node is lost before the server
// has been up for the node timeout, since it may have been the one that was away.
func (f *Fleet) Run(ctx context.Context) {
	started, seen := time.Now(), time.Now()
	for ticks := time.Tick(min(f.heartbeat(), time.Second)); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		var err error
		if time.Since(seen) >= seenEvery {
			seen, err = time.Now(), f.store.Write(ctx, (*store.Tx).SeeConnectedNodes)
		}
		if err == nil && time.Since(started) > f.nodeTimeout {
			err = f.scheduler.LoseAbsentNodes(ctx, f.nodeTimeout)
		}
		if err != nil && ctx.Err() == nil {
			f.log.Error("could not check on the nodes", "error", err)
			started = time.Now() // workers cannot register without the database either
		}
	}
}

// Serve speaks to one worker until it hangs up or ctx ends, and closes the connection.
func (f *Fleet) Serve(ctx context.Context, conn *websocket.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	conn.SetReadLimit(wire.MaxMessageBytes)

	l := &link{fleet: f, conn: conn, patience: helloTimeout, done: make(chan struct{})}
	first, err := l.receive()
	if err != nil {
		return
	}
	if err = checkHello(first.Hello); err == nil {
		l.hello, l.patience = *first.Hello, wire.MissedHeartbeats*f.heartbeat()
		err = f.admit(l)
	}
	if err != nil {
		f.log.Warn("worker refused", "from", conn.RemoteAddr().String(), "reason", err)
		_ = l.send(wire.FromServer{Refusal: err.Error()})
		return
	}
	defer f.release(ctx, l)
	if err := l.run(ctx); ctx.Err() == nil {
		f.log.Warn("worker disconnected", "node", l.hello.Name, "reason", err)
	}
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
	for l.registered && ctx.Err() == nil && f.scheduler.Disconnect(ctx, l.hello.Name, l.heard) != nil {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
	f.mu.Lock()
	delete(f.links, l.hello.Name)
	f.mu.Unlock()
	close(l.done)
}
