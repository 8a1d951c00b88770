// Package server puts the control plane's working parts together over one store.
package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"ringside/scheduler"
	"ringside/scheduler/lifecycle"
	"ringside/server/access"
	"ringside/server/channels"
	"ringside/server/fleet"
	"ringside/server/ingest"
	"ringside/server/live"
	"ringside/server/nodecache"
	"ringside/server/nodes"
	"ringside/server/peers"
	"ringside/server/secrets"
	"ringside/server/stream"
	"ringside/server/webhook"
	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

// Config is what an operator chooses.
type Config struct {
	// ID tells this server from others on its database, and stays the same when it restarts.
	ID string
	// Contact, unless it is nil, says how other servers reach this one, given the address at which workers have.
	Contact func(reachedAt string) (address, certificate string)
	// DataDir has room for a backup while it is made.
	DataDir                 string
	AdminToken, WorkerToken string
	// SecretsKey encrypts users' secrets.
	SecretsKey string
	// Topology is the label of which a run's nodes should share one value.
	Topology string
	// SharedDir, unless it is empty, is a folder that all nodes share, in which each run gets its own.
	SharedDir string
	// HalfLife is that of past use in fair share; 0 counts none.
	HalfLife time.Duration
	// NodeTimeout is how long a node may be out of touch before it is lost.
	NodeTimeout time.Duration
	// Rules overrides what nodes' findings lead to.
	Rules verdict.Rules
	// DiagnoseEvery is how often idle nodes are diagnosed; 0 for never.
	DiagnoseEvery time.Duration
	// RunLogQuota is how much of a run's log is kept; 0 for the default.
	RunLogQuota spec.Size
	// Retention is how long a run is kept after its end; 0 for ever.
	Retention time.Duration
	Webhook   webhook.Options
	Log       *slog.Logger
}

// Server is the control plane, less its HTTP edge.
type Server struct {
	Store     *store.Store
	Scheduler *scheduler.Scheduler
	Lifecycle *lifecycle.Manager
	Nodes     *nodes.Registry
	Access    *access.Access
	Fleet     *fleet.Fleet
	Channels  *channels.Hub
	Ingest    *ingest.Ingest
	Secrets   *secrets.Vault
	Webhooks  *webhook.Service
	Streams   *stream.Hub
	Live      *live.Ranks
	Member    *peers.Member
	NodeCache nodecache.NodeCache
	Log       *slog.Logger
	config    Config
}

// New prepares a server. Nothing is scheduled until it is run.
func New(ctx context.Context, db *store.Store, config Config) (*Server, error) {
	vault, err := secrets.New(db, config.SecretsKey)
	if err != nil {
		return nil, err
	}
	s := &Server{Store: db, Secrets: vault, Log: config.Log, config: config}
	s.Access = access.New(db, config.Log)
	s.Ingest = ingest.New(db, cmp.Or(int64(config.RunLogQuota), store.DefaultRunLogQuota), config.Log)
	s.Live = live.New(db)
	s.Streams = stream.NewHub(db)
	s.Nodes = nodes.New(db, config.ID, config.Rules, config.Log)
	clock := lifecycle.DatabaseClock{Store: db}
	s.Lifecycle = lifecycle.New(lifecycle.Config{
		Store: db, Server: config.ID, Topology: config.Topology, Health: s.Nodes, Clock: clock, Log: config.Log,
	})
	s.Scheduler = scheduler.New(scheduler.Config{
		Store: db, Lifecycle: s.Lifecycle, Server: config.ID, Topology: config.Topology, SharedDir: config.SharedDir,
		HalfLife: config.HalfLife, Clock: clock, Log: config.Log,
	})
	s.Fleet = fleet.New(db, config.ID, s.Nodes, s.Lifecycle, s.Ingest, vault, config.NodeTimeout, config.Log)
	s.Channels = channels.NewHub(db, config.ID, s.Fleet)
	s.Member = &peers.Member{ID: config.ID, Store: db, Log: config.Log, Heard: s.Fleet.Heard, Contact: s.contact, Forgotten: s.Fleet.HangUp, Lead: s.lead}
	s.Webhooks = webhook.New(db, vault, config.Webhook, clock, config.Log)
	alone, err := s.Member.Join(ctx, !db.Shared())
	if err != nil {
		return nil, fmt.Errorf("register this server: %w", err)
	}
	if err := s.Access.SetBuiltInTokens(ctx, config.AdminToken, config.WorkerToken, alone); err != nil {
		return nil, fmt.Errorf("store the server's tokens: %w", err)
	}
	removeUnfinishedBackups(config.DataDir)
	return s, nil
}

func (s *Server) contact() (address, certificate string) {
	if s.config.Contact == nil {
		return "", ""
	}
	return s.config.Contact(s.Fleet.Address())
}

// Run does the server's background work until ctx ends.
func (s *Server) Run(ctx context.Context) {
	// A small cluster's heap is a few megabytes, so Go would collect it many times a second.
	// The ballast makes that rarer. It is never touched, and so takes no memory itself.
	ballast := make([]byte, 48<<20)
	defer runtime.KeepAlive(ballast)

	var parts sync.WaitGroup
	parts.Go(func() { s.Member.Run(ctx) })
	parts.Go(func() { s.Nodes.StoreTelemetry(ctx) })
	parts.Wait()
}

// lead does what only one server may.
func (s *Server) lead(ctx context.Context) {
	var parts sync.WaitGroup
	parts.Go(func() { s.Scheduler.Run(ctx) })
	parts.Go(func() { s.Scheduler.Settle(ctx) })
	parts.Go(func() { s.Scheduler.RunSchedules(ctx) })
	parts.Go(func() { s.Lifecycle.Run(ctx) })
	parts.Go(func() { s.Lifecycle.WatchRanks(ctx) })
	parts.Go(func() { s.Fleet.Lead(ctx) })
	parts.Go(func() { s.Webhooks.Run(ctx) })
	parts.Go(func() { s.tidy(ctx) })
	parts.Go(func() { s.sweepObjects(ctx) })
	if s.config.DiagnoseEvery > 0 {
		parts.Go(func() { s.diagnoseIdle(ctx) })
	}
	parts.Wait()
}
