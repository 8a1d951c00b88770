package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
	"golang.org/x/sync/errgroup"

	"ringside/spec"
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
	// silentSince is set while the link waits for a frame to begin, and nil while it is busy with one.
	silentSince atomic.Pointer[time.Time]
	leaving     atomic.Bool
	done        chan struct{} // closed once the disconnection is recorded

	reported []wire.AllocationStatus

	sending sync.Mutex
}

func (l *link) run(ctx context.Context) error {
	if err := l.fleet.nodes.Register(ctx, l.hello); err != nil {
		return fmt.Errorf("register: %w", err)
	}
	l.registered = true
	l.fleet.log.Info("worker connected", "node", l.hello.Name, "slots", l.hello.Slots, "device", l.hello.Device)
	welcome := wire.Welcome{Revision: wire.Revision, Heartbeat: l.fleet.heartbeat(), Address: l.hello.Address}
	if err := l.send(wire.FromServer{Welcome: &welcome}); err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, func() { _ = l.conn.Close() })()
	output := l.newOutput(tasks)
	tasks.Go(func() error { return l.listen(ctx, output) })
	tasks.Go(func() error { return l.assign(ctx) })
	tasks.Go(func() error { return l.beat(ctx) })
	return tasks.Wait()
}

// listen stores what the worker sends. If the database fails, the connection ends and the worker
// sends it all again on the next. What could never be stored is logged and passed over.
func (l *link) listen(ctx context.Context, output *output) error {
	for {
		err := l.takeFrame(ctx, output)
		if errors.Is(err, errUnreadable) {
			l.fleet.log.Error("passed over a worker's message", "node", l.hello.Name, "error", err)
			continue
		}
		if err != nil {
			return err
		}
	}
}

func (l *link) takeFrame(ctx context.Context, output *output) error {
	kind, frame, err := l.readFrame()
	if err != nil {
		return err
	}
	if kind == websocket.BinaryMessage {
		return output.takeBatch(ctx, frame)
	}
	message, err := decodeMessage(frame)
	if err != nil {
		return err
	}
	if err := output.takeRaw(ctx, message.Output); err != nil {
		return err
	}
	err = l.storeNodeNews(ctx, message)
	if store.IsTransient(err) {
		return err
	}
	if err != nil {
		l.fleet.log.Error("passed over what a worker said of its node", "node", l.hello.Name, "error", err)
	}
	if message.Report == nil {
		return nil
	}
	if err := output.awaitRaw(ctx, message.Report.Allocations); err != nil {
		return err
	}
	if err := l.storeReport(ctx, l.news(*message.Report)); err != nil {
		return fmt.Errorf("store a report: %w", err)
	}
	return nil
}

func (l *link) storeNodeNews(ctx context.Context, message wire.FromWorker) error {
	if message.Condition != nil {
		if err := l.fleet.nodes.SetCondition(ctx, l.hello.Name, *message.Condition); err != nil {
			return fmt.Errorf("store the node's condition: %w", err)
		}
	}
	if len(message.Telemetry) > 0 {
		l.fleet.nodes.AddTelemetry(l.hello.Name, message.Telemetry)
	}
	if len(message.Seen) > 0 {
		if err := l.fleet.store.Write(ctx, func(tx *store.Tx) error { return tx.AnswerMarkers(l.hello.Name, message.Seen) }); err != nil {
			return fmt.Errorf("store which markers the node sees: %w", err)
		}
	}
	if len(message.Discarded) == 0 {
		return nil
	}
	return l.fleet.store.Write(ctx, func(tx *store.Tx) error { return tx.Discarded(l.hello.Name, message.Discarded) })
}

// storeReport lets an allocation whose status cannot be stored fail alone.
func (l *link) storeReport(ctx context.Context, report wire.Report) error {
	err := l.fleet.lifecycle.Report(ctx, l.hello.Name, report)
	if err == nil || store.IsTransient(err) {
		return err
	}
	for _, status := range report.Allocations {
		err := l.fleet.lifecycle.Report(ctx, l.hello.Name, wire.Report{Allocations: []wire.AllocationStatus{status}})
		if err == nil {
			continue
		}
		if store.IsTransient(err) {
			return err
		}
		l.fleet.log.Error("cannot store a report, so its attempt fails", "node", l.hello.Name, "error", err)
		if err := l.fleet.lifecycle.Abort(ctx, l.hello.Name, status); err != nil {
			return err
		}
	}
	return nil
}

// news returns the allocations of a report that have changed since the one before.
func (l *link) news(report wire.Report) (news wire.Report) {
	for _, allocation := range report.Allocations {
		if !slices.ContainsFunc(l.reported, func(old wire.AllocationStatus) bool {
			return old.AttemptID == allocation.AttemptID && reflect.DeepEqual(old, allocation)
		}) {
			news.Allocations = append(news.Allocations, allocation)
		}
	}
	l.reported = report.Allocations
	return news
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

// errUnreadable is wrapped by the error for a frame after which the connection is still good.
var errUnreadable = errors.New("the frame cannot be read")

// receive reads a frame that has to be JSON.
func (l *link) receive() (wire.FromWorker, error) {
	_, frame, err := l.readFrame()
	if err != nil {
		return wire.FromWorker{}, err
	}
	return decodeMessage(frame)
}

func decodeMessage(frame []byte) (wire.FromWorker, error) {
	var message wire.FromWorker
	if err := json.Unmarshal(frame, &message); err != nil {
		return message, fmt.Errorf("%w: %w", errUnreadable, err)
	}
	return message, nil
}

func (l *link) readFrame() (kind int, frame []byte, err error) {
	if err := l.conn.SetReadDeadline(time.Now().Add(l.patience)); err != nil {
		return 0, nil, err
	}
	l.silentSince.Store(new(time.Now()))
	kind, reader, err := l.conn.NextReader() // This skips what is left of the frame before.
	l.silentSince.Store(nil)
	if err != nil {
		return 0, nil, err
	}
	frame, err = io.ReadAll(io.LimitReader(reader, wire.MaxMessageBytes+1))
	if err != nil {
		return 0, nil, err
	}
	l.heard = l.fleet.store.Now()
	if l.registered {
		l.fleet.heard.Store(int64(l.heard))
	}
	if len(frame) > wire.MaxMessageBytes {
		return 0, nil, fmt.Errorf("%w: it is over %viB", errUnreadable, spec.Size(wire.MaxMessageBytes))
	}
	return kind, frame, nil
}

func (l *link) send(message wire.FromServer) error {
	l.sending.Lock()
	defer l.sending.Unlock()
	if err := l.conn.SetWriteDeadline(time.Now().Add(l.patience)); err != nil {
		return err
	}
	return l.conn.WriteJSON(message)
}
