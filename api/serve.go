package api

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"ringside/server"
)

// Serve runs the server and answers on the listener until ctx ends. When it
// returns, nothing uses the store any more.
func Serve(ctx context.Context, s *server.Server, listener net.Listener) error {
	ctx, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	background.Go(func() { s.Run(ctx) })

	// Shutdown does not wait for websockets, so every handler holds a read lock, and Serve ends by taking the write lock.
	var serving sync.RWMutex
	handler := Handler(s)
	httpServer := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			serving.RLock()
			defer serving.RUnlock()
			handler.ServeHTTP(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    smallBody,
		ErrorLog:          slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	background.Go(func() { failed <- httpServer.Serve(listener) })

	var err error
	select {
	case err = <-failed:
		stop()
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if httpServer.Shutdown(grace) != nil {
		_ = httpServer.Close() // Cut off the requests that outlasted the grace period.
	}
	serving.Lock()
	defer serving.Unlock()
	return err
}
