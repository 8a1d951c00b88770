// Package lifecycle moves each attempt from its start to its verdict, and then
// ends its run or queues it again. It acts on workers' reports, on the facts
// that ingest records, on nodes' summaries of their ranks, and on timers.
//
// The database is the truth. Every step is one write that rechecks what it relies on.
package lifecycle

import (
	"context"
	"log/slog"
	"time"

	"ringside/spec"
	"ringside/store"
)

// Clock is the time that timers and retries go by.
type Clock interface {
	Now() time.Time
	After(time.Duration) <-chan time.Time
}

// DatabaseClock is the clock that all the servers on a database share.
type DatabaseClock struct{ Store *store.Store }

// Now is the database's time.
func (c DatabaseClock) Now() time.Time { return c.Store.Now().Time() }

// After is [time.After].
func (DatabaseClock) After(d time.Duration) <-chan time.Time { return time.After(d) }

// Health acts on what attempts find out about their nodes.
type Health interface {
	// TakeOutOfService is for a node that failed a run by its own fault.
	TakeOutOfService(tx *store.Tx, node string, cause spec.Cause) error
	// Suspect is for a node that failed a diagnosis or a preflight check.
	Suspect(tx *store.Tx, suspicion Suspicion) error
}

// Suspicion is what a diagnosis or a preflight check found wrong with a node.
type Suspicion struct {
	Node    string
	Finding spec.Finding
	// Diagnosed is shown with the node from now on. It is nil if the finding comes from blames.
	Diagnosed *store.Diagnosed
	// Drain asks for the node to be drained. Without it, the node stays in service.
	Drain bool
	// BrokenGPU is the index of a device to withhold, if any.
	BrokenGPU *int
}

// Config is what a Manager works with.
type Config struct {
	Store *store.Store
	// Server is this server's id.
	Server string
	// Topology is the label by which a diagnosis groups its nodes.
	Topology string
	Health   Health
	Clock    Clock
	Log      *slog.Logger
}

// Manager runs the lives of all attempts. Any server may call its methods, from
// any goroutine, but only the leader calls Run, WatchRanks and CheckTimers.
type Manager struct {
	Config
	layouts layoutCache
}

// New returns a Manager, which applies no fact and judges no attempt until it is run.
func New(config Config) *Manager {
	return &Manager{Config: config}
}

// lead is a write that commits only while this server leads.
func (m *Manager) lead(ctx context.Context, apply func(*store.Tx) error) error {
	return m.Store.WriteAsLeader(ctx, m.Server, apply)
}
