package server

import (
	"context"
	"errors"
	"time"

	"ringside/store"
)

func (s *Server) tidy(ctx context.Context) {
	every := 10 * time.Second
	if s.config.Retention > 0 {
		every = min(every, max(s.config.Retention, time.Second))
	}
	for ticks := time.Tick(every); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		err := errors.Join(s.Store.Write(ctx, (*store.Tx).SeeConnectedNodes), s.expireRuns(ctx), s.Store.Tidy(ctx))
		if err != nil && ctx.Err() == nil && !store.IsAway(err) {
			s.Log.Warn("could not tidy the database", "error", err)
		}
	}
}

// diagnoseIdle looks more often than a diagnosis is due, for there may be no idle node at first.
func (s *Server) diagnoseIdle(ctx context.Context) {
	for ticks := time.Tick(min(max(s.config.DiagnoseEvery, time.Second), time.Minute)); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		if err := s.Scheduler.DiagnoseIdle(ctx, s.config.DiagnoseEvery); err != nil && ctx.Err() == nil && !store.IsAway(err) {
			s.Log.Warn("could not diagnose the idle nodes", "error", err)
		}
	}
}

func (s *Server) expireRuns(ctx context.Context) error {
	const most = 500
	if s.config.Retention == 0 {
		return nil
	}
	ids, err := store.Get(ctx, s.Store, func(r store.Reader) ([]int64, error) {
		return r.ExpiredRuns(s.Store.Now().Add(-s.config.Retention), most)
	})
	if err != nil {
		return err
	}
	for _, id := range ids {
		audited := store.Audited(ctx, store.Change{TokenName: "retention", Action: "deleteRun", Target: "/runs/" + store.FormatID(id)})
		if err := s.Store.DeleteRun(audited, id); err != nil {
			return err
		}
	}
	return nil
}
