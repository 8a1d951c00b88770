package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"go.uber.org/goleak"

	"ringside/rank/collective"
	"ringside/rank/collective/collectivetest"
	"ringside/rank/collective/host"
	"ringside/rank/device/cpu"
	"ringside/rank/session"
	"ringside/spec"
	"ringside/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// outcome is what the ranks of a run returned, and what rank 0 reported.
type outcome struct {
	errs   []error
	logs   []bytes.Buffer
	sweeps []spec.Sweep
	rows   []spec.SweepRow
	checks []spec.Check
}

func parseSpec(t *testing.T, keys string) spec.Spec {
	t.Helper()
	doc, err := spec.Parse([]byte("{kind: bench, " + keys + "}"))
	if err != nil {
		t.Fatal(err)
	}
	return doc.Spec
}

// runRanks runs a spec's ranks as goroutines. Each function in adjust may alter a session first.
func runRanks(t *testing.T, keys string, adjust ...func(*session.Session)) *outcome {
	t.Helper()
	s := parseSpec(t, keys)
	var rv collectivetest.Rendezvous
	var events bytes.Buffer
	o := &outcome{logs: make([]bytes.Buffer, s.Ranks())}
	o.errs = collectivetest.Each(s.Ranks(), func(rank int) error {
		job := &wire.Job{Spec: s, Rank: rank, Node: fmt.Sprint("node-", rank/s.RanksPerNode)}
		dev := cpu.New()
		defer dev.Close()
		sess := &session.Session{Job: job, Device: dev, Transport: host.New(&rv, job.Node, "127.0.0.1"), Log: &o.logs[rank]}
		if rank == 0 {
			sess.Events = &events
		}
		for _, change := range adjust {
			change(sess)
		}
		return run(t.Context(), sess)
	})
	o.read(t, events.Bytes())
	return o
}

func (o *outcome) read(t *testing.T, events []byte) {
	t.Helper()
	for line := range bytes.Lines(events) {
		var event wire.Event
		switch err := json.Unmarshal(line, &event); {
		case err != nil:
			t.Fatal(err)
		case event.Sweep != nil:
			o.sweeps = append(o.sweeps, *event.Sweep)
		case event.Check != nil:
			o.checks = append(o.checks, *event.Check)
		case len(o.sweeps) == 0:
			t.Fatal("a row came before its sweep")
		default:
			o.rows = append(o.rows, *event.Row)
		}
	}
}

func (o *outcome) mustPass(t *testing.T) *outcome {
	t.Helper()
	if err := errors.Join(o.errs...); err != nil {
		t.Fatal(err)
	}
	return o
}

// hooks intercept the calls between a rank and its communicators.
type hooks struct {
	start func(ctx context.Context, c collective.Communicator, calls []collective.Call) error
	wait  func()
}

// on installs the hooks on one rank.
func (h hooks) on(rank int) func(*session.Session) {
	return func(s *session.Session) {
		if s.Job.Rank == rank {
			s.Transport = hookedTransport{s.Transport, h}
		}
	}
}

type hookedTransport struct {
	collective.Transport
	hooks hooks
}

func (t hookedTransport) Join(ctx context.Context, group collective.Group) (collective.Communicator, error) {
	c, err := t.Transport.Join(ctx, group)
	return &hookedCommunicator{c, t.hooks}, err
}

type hookedCommunicator struct {
	collective.Communicator
	hooks hooks
}

func (c *hookedCommunicator) Start(ctx context.Context, calls ...collective.Call) error {
	return c.hooks.start(ctx, c.Communicator, calls)
}

func (c *hookedCommunicator) Wait(ctx context.Context) error {
	if c.hooks.wait != nil {
		c.hooks.wait()
	}
	return c.Communicator.Wait(ctx)
}
