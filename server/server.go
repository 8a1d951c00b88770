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
	"ringside/store"
)

// Config is what an operator chooses.
type Config struct {
	AdminToken, WorkerToken string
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
	Log       *slog.Logger
}

// New prepares a server. Nothing is scheduled until it is run.
func New(ctx context.Context, s *store.Store, config Config) (*Server, error) {
	server := &Server{Store: s, Scheduler: scheduler.New(s, config.Log), Access: access.New(s), Ingest: ingest.New(s, config.Log), Log: config.Log}
	server.Fleet = fleet.New(s, server.Scheduler, server.Ingest, config.NodeTimeout, config.Log)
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
		if err := s.Store.Write(ctx, (*store.Tx).Tidy); err != nil && ctx.Err() == nil {
			s.Log.Warn("could not tidy the database", "error", err)
		}
	}
}
