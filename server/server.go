// Package server puts the control plane's working parts together over one store.
package server

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"ringside/scheduler"
	"ringside/server/access"
	"ringside/server/fleet"
	"ringside/server/ingest"
	"ringside/server/secrets"
	"ringside/store"
)

// Config is what an operator chooses.
type Config struct {
	AdminToken, WorkerToken string
	// SecretsKey encrypts users' secrets.
	SecretsKey string
	// Topology is the label of which a run's nodes should share one value.
	Topology string
	// NodeTimeout is how long a node may be out of touch before it is lost.
	NodeTimeout time.Duration
	Log         *slog.Logger
}

// Server is the control plane, less its HTTP edge.
type Server struct {
	Store     *store.Store
	Scheduler *scheduler.Scheduler
	Access    *access.Access
	Fleet     *fleet.Fleet
	Ingest    *ingest.Ingest
	Secrets   *secrets.Vault
	Log       *slog.Logger
}

// New prepares a server. Nothing is scheduled until it is run.
func New(ctx context.Context, s *store.Store, config Config) (*Server, error) {
	vault, err := secrets.New(s, config.SecretsKey)
	if err != nil {
		return nil, err
	}
	server := &Server{Store: s, Scheduler: scheduler.New(s, config.Topology, config.Log), Access: access.New(s),
		Ingest: ingest.New(s, config.Log), Secrets: vault, Log: config.Log}
	server.Fleet = fleet.New(s, server.Scheduler, server.Ingest, vault, config.NodeTimeout, config.Log)
	if err := server.Access.SetBuiltInTokens(ctx, config.AdminToken, config.WorkerToken); err != nil {
		return nil, fmt.Errorf("store the server's tokens: %w", err)
	}
	if err := s.Write(ctx, (*store.Tx).DisconnectNodes); err != nil {
		return nil, fmt.Errorf("reset the nodes' connections: %w", err)
	}
	return server, nil
}

// Run does the server's background work until ctx ends.
func (s *Server) Run(ctx context.Context) {
	var parts sync.WaitGroup
	parts.Go(func() { s.Scheduler.Run(ctx) })
	parts.Go(func() { s.Fleet.Run(ctx) })
	parts.Go(func() { s.tidy(ctx) })
	parts.Wait()
}

func (s *Server) tidy(ctx context.Context) {
	for ticks := time.Tick(time.Minute); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		if err := s.Store.Tidy(ctx); err != nil && ctx.Err() == nil {
			s.Log.Warn("could not tidy the database", "error", err)
		}
	}
}
