package server

import (
	"context"
	"errors"
	"time"

	"ringside/store"
)

// repeat calls work at intervals until ctx ends, and logs its failures as the given message.
// The database's outages are logged elsewhere.
func (s *Server) repeat(ctx context.Context, every time.Duration, failure string, work func() error) {
	ticks := time.Tick(every)
	for {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		err := work()
		if err != nil && ctx.Err() == nil && !store.IsAway(err) {
			s.Log.Warn(failure, "error", err)
		}
	}
}

// tidyEvery is 10 s, or less if runs are kept for less.
func (s *Server) tidyEvery() time.Duration {
	const usual = 10 * time.Second
	if s.config.Retention == 0 {
		return usual
	}
	return min(usual, max(s.config.Retention, time.Second))
}

func (s *Server) tidy(ctx context.Context) {
	s.repeat(ctx, s.tidyEvery(), "could not tidy the database", func() error {
		return errors.Join(s.Store.Write(ctx, (*store.Tx).SeeConnectedNodes), s.Lifecycle.ReviewBlames(ctx), s.expireRuns(ctx), s.Store.Tidy(ctx))
	})
}

// sweepObjects has a loop of its own, so that an object store that hangs does not hold up tidying.
func (s *Server) sweepObjects(ctx context.Context) {
	s.repeat(ctx, s.tidyEvery()/2, "could not sweep the object store", func() error { return s.Store.SweepObjects(ctx) })
}

// diagnoseIdle looks more often than a diagnosis is due, since there may be no idle node at first.
func (s *Server) diagnoseIdle(ctx context.Context) {
	every := min(max(s.config.DiagnoseEvery, time.Second), time.Minute)
	s.repeat(ctx, every, "could not diagnose the idle nodes", func() error {
		return s.Scheduler.DiagnoseIdle(ctx, s.config.DiagnoseEvery)
	})
}

func (s *Server) expireRuns(ctx context.Context) error {
	const most = 500
	if s.config.Retention == 0 {
		return nil
	}
	ids, err := store.Get(ctx, s.Store, func(r store.Reader) ([]int64, error) {
		return expiredRuns(r, s.Store.Now().Add(-s.config.Retention), most)
	})
	if err != nil {
		return err
	}
	for _, id := range ids {
		audited := store.Audited(ctx, store.Change{TokenName: "retention", Action: "deleteRun", Target: "/runs/" + store.FormatID(id)})
		if err := s.DeleteRun(audited, id); err != nil {
			return err
		}
	}
	return nil
}
