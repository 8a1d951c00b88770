package lifecycle_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ringside/scheduler/lifecycle"
	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

const worldSize = 4

// probedRun is a running command with four world ranks, on the nodes a and b. The test sets the time and each rank's report.
type probedRun struct {
	*harness
	attempt
	clock *steppedClock
	round func(context.Context) time.Duration
	ranks [worldSize]wire.RankReport
	off   map[string]string
}

var probedNodes = []string{"a", "b"}

type steppedClock struct {
	lifecycle.Clock
	now atomic.Int64
}

func (c *steppedClock) Now() time.Time { return store.Time(c.now.Load()).Time() }

func startProbed(t *testing.T, location string, keys ...string) *probedRun {
	p := &probedRun{harness: newLeader(t, location)}
	p.Store.KeepEvents(store.Audience{ServerEvents: spec.ServerEvents()})
	p.clock = &steppedClock{Clock: p.Clock}
	p.clock.now.Store(int64(p.Store.Now()))
	p.Clock = p.clock
	p.round = p.RankWatch()
	for _, node := range probedNodes {
		must(0, p.registry.Register(t.Context(), wire.Hello{Name: node, Revision: wire.Revision, Device: spec.DeviceCPU, Slots: 2}))
	}
	doc := must(spec.Parse([]byte("{" + strings.Join(append(keys, command, "nodes: 2, ranks_per_node: 2"), ", ") + "}")))
	run := &store.Run{Kind: doc.Spec.Kind, State: spec.Queued, Spec: doc.Spec}
	p.write(func(tx *store.Tx) error { return tx.AddRun(run) })
	p.runID = run.ID
	p.place()
	return p
}

// place starts the run's next attempt, with ranks that train.
func (p *probedRun) place() {
	run := p.current()
	p.write(func(tx *store.Tx) error {
		return lifecycle.Start(tx, run, lifecycle.Placement{Device: spec.DeviceCPU, Nodes: []*store.Node{must(tx.Node("a")), must(tx.Node("b"))},
			Allocations: []placement.Allocation{{Node: "a", Slots: []int{0, 1}}, {Node: "b", Slots: []int{0, 1}}}})
	})
	p.node = "a"
	p.id = p.assigned().AttemptID
	p.report(false, func(int) *wire.Exit { return nil })
	p.train()
}

func (p *probedRun) current() *store.Run { return p.run(p.attempt) }

func (p *probedRun) assigned() wire.Allocation {
	return must(p.Assignment(p.Context(), "a")).Allocations[0]
}

func (p *probedRun) report(done bool, exitOf func(process int) *wire.Exit) {
	for _, node := range probedNodes {
		status := wire.AllocationStatus{AttemptID: p.id, Done: done}
		for _, process := range must(p.Assignment(p.Context(), node)).Allocations[0].Processes {
			status.Processes = append(status.Processes, wire.ProcessStatus{ID: process.ID, PID: 1, Exit: exitOf(process.ID)})
		}
		must(0, p.Report(p.Context(), node, wire.Report{Allocations: []wire.AllocationStatus{status}}))
	}
}

func (p *probedRun) train() {
	processes := p.current().Spec.Processes()
	for rank := range p.ranks {
		p.ranks[rank] = wire.RankReport{WorldRank: rank, WorldSize: worldSize, Step: 10, CheckedStep: 10, Process: new(rank * processes / worldSize),
			Groups: []wire.GroupPosition{{Group: "world", Size: worldSize, Issued: 10, Completed: 10}}}
	}
}

// hang has all ranks but one wait for it.
func (p *probedRun) hang(culprit int, waited time.Duration) {
	p.train()
	for rank := range p.ranks {
		report := &p.ranks[rank]
		report.StillSeconds = float32(waited.Seconds())
		if rank != culprit {
			report.Waiting = true
			report.WaitedSeconds = report.StillSeconds
			report.Groups[0].Issued++
			report.Groups[0].Calls = []wire.Call{{Number: 11, Name: "all_reduce"}}
		}
	}
}

// mismatch has one rank make another call than the rest.
func (p *probedRun) mismatch(culprit int, waited time.Duration) {
	p.hang(-1, waited)
	p.ranks[culprit].Groups[0].Calls[0].Name = "broadcast"
}

// slow has one rank work twice as long as the rest.
func (p *probedRun) slow(culprit int) {
	for rank := range p.ranks {
		work := float32(0.1)
		if rank == culprit {
			work = 0.2
		}
		p.ranks[rank].Pace = &wire.Pace{Steps: 20, StepTime: 0.2, CommWait: 0.2 - work, Short: &wire.Spread{Steps: 20, Low: work, Median: work, High: work}}
	}
}

// nan has a NaN arise on one rank, and reach the rest.
func (p *probedRun) nan(culprit int) {
	for rank := range p.ranks {
		p.ranks[rank].Nonfinite = &wire.Nonfinite{Step: 7, Tensor: "fc.weight", Own: rank == culprit}
	}
}

// send stores the summaries of some nodes, or by default of both.
func (p *probedRun) send(nodes ...string) {
	var summaries []store.PackedSummary
	for place, node := range probedNodes {
		if len(nodes) == 0 || nodes[0] == node {
			data := must(wire.Pack(wire.NodeSummary{Ranks: p.ranks[2*place : 2*place+2], Off: p.off}))
			summaries = append(summaries, store.PackedSummary{Node: node, ReceivedAt: store.TimeOf(p.clock.Now()), Data: data})
		}
	}
	must(0, p.Store.WriteOutput(p.Context(), p.runID, func(tx *store.Tx) error { return tx.SaveSummaries(p.id, summaries) }))
}

func (p *probedRun) pass(d time.Duration) { p.clock.now.Add(d.Microseconds()) }

// tick lets a second pass, in which the nodes send their summaries and the leader judges them.
func (p *probedRun) tick(nodes ...string) {
	p.pass(time.Second)
	p.send(nodes...)
	p.round(p.Context())
}

// end sends the last summaries, ends the processes and judges the attempt.
func (p *probedRun) end(exitOf func(process int) *wire.Exit) *store.Run {
	for rank := range p.ranks {
		p.ranks[rank].Liveness = wire.Gone
	}
	p.send()
	p.report(true, exitOf)
	must(0, must(p.JudgeOnly(p.Context(), p.id))())
	return p.current()
}

func succeed(int) *wire.Exit { return &wire.Exit{} }

func obey(int) *wire.Exit { return &wire.Exit{Code: 143, Stopped: true} }

// crash ends process 0 with an error, and stops the others.
func crash(process int) *wire.Exit {
	if process == 0 {
		return &wire.Exit{Code: 1, At: time.Now()}
	}
	return obey(process)
}

// brief words a cause as in "hang 3 b #1": its code, world rank, node and attempt.
func brief(cause *spec.Cause) string {
	switch {
	case cause == nil:
		return "none"
	case cause.WorldRank == nil:
		return fmt.Sprintf("%s #%d", cause.Code, cause.Attempt)
	}
	return fmt.Sprintf("%s %d %s #%d", cause.Code, *cause.WorldRank, cause.Node, cause.Attempt)
}

func (p *probedRun) wantWarnings(want string) {
	p.Helper()
	var got []string
	for _, warning := range p.current().Warnings {
		got = append(got, brief(&warning))
	}
	if strings.Join(got, ", ") != want {
		p.Fatalf("got the warnings %q, want %q", got, want)
	}
}

func (p *probedRun) wantCause(want string) {
	p.Helper()
	if cause := p.current().Cause; brief(cause) != want {
		p.Fatalf("got the cause %q (%v), want %q", brief(cause), cause, want)
	}
}

func (p *probedRun) wantState(want spec.State) {
	p.Helper()
	if run := p.current(); run.State != want {
		p.Fatalf("the run is %s (%s), want %s", run.State, run.Reason, want)
	}
}

func (p *probedRun) frames() int64 {
	return must(store.Get(p.Context(), p.Store, func(r store.Reader) (int64, error) { return r.Cursor(p.runID) }))
}

// takeEvents takes what the webhook has yet to be told.
func (p *probedRun) takeEvents() (events []spec.Event) {
	p.write(func(tx *store.Tx) error {
		for event, err := tx.NextEvent(store.ServerReceiver, tx.Now); err == nil; event, err = tx.NextEvent(store.ServerReceiver, tx.Now) {
			events = append(events, event.Body)
			must(0, tx.DeleteEvent(event))
		}
		return nil
	})
	return events
}

// events is takeEvents, with only the types.
func (p *probedRun) events() string {
	var types []string
	for _, event := range p.takeEvents() {
		types = append(types, event.Type)
	}
	return strings.Join(types, " ")
}
