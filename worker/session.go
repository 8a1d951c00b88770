package worker

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/gorilla/websocket"
	"golang.org/x/sync/errgroup"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/shipper"
	"ringside/worker/uplink"
	"ringside/worker/wake"
)

const (
	// welcomeTimeout allows for a server that all its workers are rejoining at once.
	welcomeTimeout = time.Minute
	// steadyAfter is how long a connection must last for its loss to be retried at once.
	steadyAfter = time.Second
)

// refusal is the server's reason for refusing this worker.
type refusal string

func (r refusal) Error() string { return "the server refused this worker: " + string(r) }

// stayConnected holds one session after another, until ctx ends or retrying cannot help.
func (w *worker) stayConnected(ctx context.Context) error {
	pauses := uplink.NewBackOff()
	everJoined := false
	warned := false
	holdSession := func() (struct{}, error) {
		joinedAt, err := w.connect(ctx)
		if ctx.Err() != nil {
			return struct{}{}, ctx.Err()
		}
		joined := !joinedAt.IsZero()
		everJoined = everJoined || joined
		if fatal := fatalError(err, everJoined); fatal != nil {
			return struct{}{}, backoff.Permanent(fatal)
		}
		if joined || !warned {
			w.log.Warn("out of touch with the server; ranks run on, and the worker keeps trying", "error", err)
			warned = true
		}
		if joined && time.Since(joinedAt) >= steadyAfter {
			pauses.Reset()
		}
		return struct{}{}, err
	}
	_, err := backoff.Retry(ctx, holdSession, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
	if ctx.Err() != nil {
		return nil //nolint:nilerr // stopping the worker is what caused the error
	}
	return err
}

// fatalError explains an error that retrying cannot fix, and returns nil for any other.
// A bad certificate is fatal only at the start: later, the server's operator can fix it.
func fatalError(err error, everJoined bool) error {
	answer, answered := errors.AsType[*spec.Problem](err)
	switch {
	case errors.As(err, new(refusal)):
		return err
	case answered && (answer.Status == http.StatusUnauthorized || answer.Status == http.StatusForbidden):
		return fmt.Errorf("%w; set RINGSIDE_TOKEN to a token with the worker role", err)
	case !everJoined && errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Errorf("%w; check the server's name, and give its CA's certificate with --ca", err)
	}
	return nil
}

// session is one connection to the server.
type session struct {
	conn *websocket.Conn
	log  *slog.Logger
	// timeout is how long the server may be silent, or leave a frame unread.
	timeout time.Duration
}

// connect holds one session. It returns the time at which the server accepted it, or zero, and
// the error that ended it, which is never nil.
func (w *worker) connect(ctx context.Context) (joinedAt time.Time, err error) {
	conn, err := w.node.Server.Connect(ctx)
	if err != nil {
		return time.Time{}, err
	}
	defer conn.Close()
	group, live := errgroup.WithContext(ctx)
	defer context.AfterFunc(live, func() { conn.Close() })()
	s := &session{conn: conn, log: w.log, timeout: welcomeTimeout}

	group.Go(func() error {
		first, err := w.join(s)
		if err != nil {
			return err
		}
		joinedAt = time.Now()
		w.serverRevision.Store(int64(first.Welcome.Revision))
		reconciled := wake.New()
		output := shipper.NewLink(first.Welcome)
		group.Go(func() error { return w.node.Shipper.Ship(live, output) })
		group.Go(func() error { return w.writeLoop(live, s, first.Welcome.Heartbeat, reconciled, output) })
		message := first
		for {
			if message.Assignment != nil {
				w.takeAssignment(ctx, message.Assignment) // under ctx, since allocations outlive the session
				reconciled.Raise()
			}
			if call := message.Channels; call != nil {
				w.tasks.Go(func() { w.serveChannels(live, *call) })
			}
			output.Deliver(message)
			message, err = s.read()
			if err != nil {
				return err
			}
		}
	})
	err = group.Wait()
	return joinedAt, err
}

// join registers the node, and returns the frame with the server's welcome.
func (w *worker) join(s *session) (wire.FromServer, error) {
	hello := w.helloFrom(s.conn.LocalAddr())
	first, err := s.greet(hello)
	if err != nil {
		return first, err
	}
	w.mu.Lock()
	w.address = cmp.Or(first.Welcome.Address, hello.Address)
	w.mu.Unlock()
	w.log.Info("joined the cluster", "node", hello.Name, "device", hello.Device, "slots", hello.Slots,
		"cpus", hello.Resources.CPUs, "memory", hello.Resources.Memory)
	return first, nil
}

func (w *worker) takeAssignment(ctx context.Context, assignment *wire.Assignment) {
	w.assign(ctx, assignment.Allocations)
	w.setDrained(assignment.Drained)
	w.setDiscards(assignment.Discard)
	w.setMarkers(assignment.Markers)
}

// helloFrom is the hello for a connection with this local address.
func (w *worker) helloFrom(local net.Addr) wire.Hello {
	hello := w.hello
	if hello.Address == "" {
		hello.Address, _, _ = net.SplitHostPort(local.String())
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	hello.Condition = w.condition
	return hello
}

// greet sends the hello, and returns the frame with the welcome.
func (s *session) greet(hello wire.Hello) (wire.FromServer, error) {
	if err := s.write(wire.FromWorker{Hello: &hello}); err != nil {
		return wire.FromServer{}, err
	}
	for {
		message, err := s.read()
		if err != nil {
			return message, err
		}
		if message.Welcome == nil {
			continue
		}
		if message.Welcome.Heartbeat <= 0 {
			return message, fmt.Errorf("the server asks for a heartbeat every %v", message.Welcome.Heartbeat)
		}
		s.timeout = wire.MissedHeartbeats * message.Welcome.Heartbeat
		return message, nil
	}
}

// writeLoop is the session's one writer. Reports and output wait for the first
// assignment, which settles which allocations the server still wants to hear of.
func (w *worker) writeLoop(ctx context.Context, s *session, heartbeat time.Duration, reconciled wake.Signal, link *shipper.Link) error {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	var changed wake.Signal
	var batches <-chan []byte
	var output <-chan []wire.Output
	reports := &reporter{session: s}
	for {
		var err error
		select {
		case <-reconciled:
			reconciled = nil
			changed = w.changed
			batches = link.Batches
			output = link.Output
			err = reports.sendAll(w.report())
		case <-changed:
			err = reports.sendUrgent(w.report())
		case <-reports.routine:
			err = reports.sendAll(w.report())
		case keys := <-w.discarded:
			err = s.write(wire.FromWorker{Discarded: keys})
		case seen := <-w.markersSeen:
			err = s.write(wire.FromWorker{Seen: seen})
		case <-w.conditionChanged:
			w.mu.Lock()
			condition := w.condition
			w.mu.Unlock()
			err = s.write(wire.FromWorker{Condition: &condition})
		case readings := <-w.telemetry:
			err = s.write(wire.FromWorker{Telemetry: readings})
		case frame := <-batches:
			err = s.writeMessage(websocket.BinaryMessage, frame)
		case entries := <-output:
			err = s.write(wire.FromWorker{Output: entries})
		case <-ticker.C:
			err = s.write(wire.FromWorker{})
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

// read treats a frame that it cannot parse as a heartbeat. After a reconnect, the server would only send the same frame again.
func (s *session) read() (wire.FromServer, error) {
	var message wire.FromServer
	_ = s.conn.SetReadDeadline(time.Now().Add(s.timeout)) // fails only on a closed connection, as the read will
	_, frame, err := s.conn.ReadMessage()
	if err != nil {
		return message, err
	}
	if err := json.Unmarshal(frame, &message); err != nil {
		s.log.Error("passing over a frame from the server", "error", err)
		return wire.FromServer{}, nil
	}
	if message.Refusal != "" {
		return message, refusal(message.Refusal)
	}
	return message, nil
}

func (s *session) write(message wire.FromWorker) error {
	frame, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return s.writeFrame(frame)
}

func (s *session) writeFrame(frame []byte) error { return s.writeMessage(websocket.TextMessage, frame) }

func (s *session) writeMessage(kind int, frame []byte) error {
	_ = s.conn.SetWriteDeadline(time.Now().Add(s.timeout)) // this only stores the time, and cannot fail
	return s.conn.WriteMessage(kind, frame)
}
