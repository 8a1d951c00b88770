package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
	"golang.org/x/sync/errgroup"

	"ringside/store"
	"ringside/wire"
)

// link is one connection of one worker.
type link struct {
	fleet    *Fleet
	conn     *websocket.Conn
	hello    wire.Hello
	patience time.Duration // for one read or write

	registered bool
	heard      store.Time
	leaving    atomic.Bool
	done       chan struct{} // closed once the disconnection is recorded

	reported []wire.ShareStatus

	sending sync.Mutex
}

func (l *link) run(ctx context.Context) error {
	if err := l.fleet.scheduler.Register(ctx, l.hello); err != nil {
		return fmt.Errorf("register: %w", err)
	}
	l.registered = true
	l.fleet.log.Info("worker connected", "node", l.hello.Name, "slots", l.hello.Slots, "device", l.hello.Device)
	if err := l.send(wire.FromServer{Welcome: &wire.Welcome{Heartbeat: l.fleet.heartbeat(), Address: l.hello.Address}}); err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, func() { _ = l.conn.Close() })()
	tasks.Go(func() error { return l.listen(ctx) })
	tasks.Go(func() error { return l.assign(ctx) })
	tasks.Go(func() error { return l.beat(ctx) })
	return tasks.Wait()
}

// listen stores what the worker sends. If that fails the connection ends, and
// the worker sends it all again on the next.
func (l *link) listen(ctx context.Context) error {
	for {
		message, err := l.receive()
		if err != nil {
			return err
		}
		if len(message.Output) > 0 {
			acks, err := l.fleet.ingest.Output(ctx, l.hello.Name, message.Output)
			if err != nil {
				return fmt.Errorf("store output: %w", err)
			}
			if err := l.send(wire.FromServer{Acks: acks}); err != nil {
				return err
			}
		}
		if message.Condition != nil {
			if err := l.fleet.scheduler.SetCondition(ctx, l.hello.Name, *message.Condition); err != nil {
				return fmt.Errorf("store the node's condition: %w", err)
			}
		}
		if len(message.Telemetry) > 0 {
			if err := l.fleet.scheduler.AddTelemetry(ctx, l.hello.Name, message.Telemetry); err != nil {
				return fmt.Errorf("store telemetry: %w", err)
			}
		}
		if message.Report != nil {
			if err := l.fleet.scheduler.Report(ctx, l.hello.Name, l.news(*message.Report)); err != nil {
				return fmt.Errorf("store a report: %w", err)
			}
		}
	}
}

// news is a report less the shares of which the one before said the same.
func (l *link) news(report wire.Report) (news wire.Report) {
	for _, share := range report.Shares {
		if !slices.ContainsFunc(l.reported, func(old wire.ShareStatus) bool {
			return old.AttemptID == share.AttemptID && reflect.DeepEqual(old, share)
		}) {
			news.Shares = append(news.Shares, share)
		}
	}
	l.reported = report.Shares
	return news
}

// assign sends the node's assignment, now and whenever it changes.
func (l *link) assign(ctx context.Context) error {
	changed, stop := l.fleet.store.Watch(store.AssignmentTopic(l.hello.Name))
	defer stop()
	for before := []wire.Share(nil); ; {
		assignment, err := l.fleet.scheduler.Assignment(ctx, l.hello.Name, before...)
		before = assignment.Shares
		for i := 0; i < len(assignment.Shares) && err == nil; i++ {
			err = l.fleet.secrets.Reveal(ctx, &assignment.Shares[i])
		}
		if err != nil {
			return fmt.Errorf("read the assignment: %w", err)
		}
		if err := l.send(wire.FromServer{Assignment: &assignment}); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (l *link) beat(ctx context.Context) error {
	for ticks := time.Tick(l.fleet.heartbeat()); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := l.send(wire.FromServer{}); err != nil {
			return err
		}
	}
}

func (l *link) receive() (message wire.FromWorker, err error) {
	if err := l.conn.SetReadDeadline(time.Now().Add(l.patience)); err != nil {
		return message, err
	}
	_, data, err := l.conn.ReadMessage()
	if err != nil {
		return message, err
	}
	l.heard = l.fleet.store.Now()
	if l.registered {
		l.fleet.heard.Store(int64(l.heard))
	}
	return message, json.Unmarshal(data, &message)
}

func (l *link) send(message wire.FromServer) error {
	l.sending.Lock()
	defer l.sending.Unlock()
	if err := l.conn.SetWriteDeadline(time.Now().Add(l.patience)); err != nil {
		return err
	}
	return l.conn.WriteJSON(message)
}
