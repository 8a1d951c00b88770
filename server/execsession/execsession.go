// Package execsession adds processes to a running attempt, for `ringside exec` and the ssh replacement, and serves their output.
package execsession

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// exitUnknown is what ssh exits with when it cannot tell how a command ended.
const exitUnknown = 255

// Exec starts a command beside one of a run's ranks, or on one of its nodes.
func Exec(ctx context.Context, s *store.Store, runID int64, exec spec.Exec) (session spec.Guest, err error) {
	err = s.Write(ctx, func(tx *store.Tx) error {
		run, err := tx.Run(runID)
		if err != nil {
			return err
		}
		if run.State != spec.Running {
			return fmt.Errorf("run %d is %s, and only a running one can be looked into: %w", run.ID, run.State, store.ErrConflict)
		}
		at, err := Locate(tx.Reader, run, exec.Rank, exec.Node)
		if err != nil {
			return err
		}
		p := &store.Process{AttemptID: at.Attempt.ID, Node: at.Node, Rank: at.Rank(), Role: wire.RoleExec,
			ExecSession: &store.ExecSession{Command: spec.Command{Args: exec.Command}}, State: spec.RankPending}
		if rank := at.Beside; rank != nil {
			if rank.State != spec.RankRunning {
				return fmt.Errorf("rank %d has ended; choose another: %w", rank.Rank, store.ErrConflict)
			}
			p.LocalRank = rank.LocalRank
		}
		if err := tx.AddExecSession(p); err != nil {
			return err
		}
		session = spec.Guest{ID: store.PartID(at.Attempt.Number, p.Number), Output: []byte{}}
		return nil
	})
	return session, err
}

// Spawn starts a script on one of an attempt's nodes, once for each key.
func Spawn(ctx context.Context, s *store.Store, attemptID string, spawn wire.Spawn) (session spec.Guest, err error) {
	err = s.Write(ctx, func(tx *store.Tx) error {
		attempt, err := tx.LiveAttempt(attemptID)
		if err != nil {
			return err
		}
		p, err := tx.ExecSessionByKey(attemptID, spawn.Key)
		if errors.Is(err, store.ErrNotFound) {
			p, err = addSpawned(tx, attempt, spawn)
		}
		if err != nil {
			return err
		}
		session.ID = store.PartID(attempt.Number, p.Number)
		return nil
	})
	return session, err
}

func addSpawned(tx *store.Tx, attempt *store.Attempt, spawn wire.Spawn) (*store.Process, error) {
	if attempt.Outcome != "" {
		return nil, store.ErrAttemptEnded
	}
	allocation, err := allocationOn(tx.Reader, attempt.ID, spawn.Host)
	if errors.Is(err, errNotAnAttemptsNode) {
		return nil, spec.InvalidField("host", "%.100q is not one of this run's nodes; use the names in $RINGSIDE_HOSTFILE", spawn.Host)
	}
	if err != nil {
		return nil, err
	}
	p := &store.Process{AttemptID: attempt.ID, Node: allocation.Node, Rank: allocation.Place, Role: wire.RoleSSH, SpawnKey: &spawn.Key,
		ExecSession: &store.ExecSession{Command: spec.Command{Script: spawn.Script}}, State: spec.RankPending}
	return p, tx.AddExecSession(p)
}

// Ref names an exec session that exists.
type Ref struct {
	id      string
	attempt *store.Attempt
	number  int
}

// AttemptID is that of the exec session's attempt.
func (ref Ref) AttemptID() string { return ref.attempt.ID }

// Find reads the id of one of a run's exec sessions.
func Find(r store.Reader, runID int64, id string) (Ref, error) {
	attemptNumber, number := store.SplitPartID(id)
	attempt, err := r.AttemptOf(runID, attemptNumber)
	if err != nil {
		return Ref{}, err
	}
	p, err := r.Process(attempt.ID, number)
	if err != nil {
		return Ref{}, err
	}
	if p.ExecSession == nil {
		return Ref{}, fmt.Errorf("exec session %.40q %w", id, store.ErrNotFound)
	}
	return Ref{id, attempt, number}, nil
}

// Await returns once an exec session has output from offset on or has ended, or after the wait.
func Await(ctx context.Context, s *store.Store, ref Ref, offset int64, wait time.Duration) (spec.Guest, error) {
	changed, stop := s.Watch(store.ExecSessionTopic(ref.attempt.ID))
	defer stop()
	over := time.After(wait)
	for {
		session, err := ref.read(ctx, s, offset)
		if err != nil || len(session.Output) > 0 || session.ExitCode != nil {
			return session, err
		}
		select {
		case <-changed:
		case <-over:
			return session, nil
		case <-ctx.Done():
			return session, ctx.Err()
		}
	}
}

// read looks at the process before its output, so an exit code never comes with output left unread.
func (ref Ref) read(ctx context.Context, s *store.Store, offset int64) (spec.Guest, error) {
	session := spec.Guest{ID: ref.id, Output: []byte{}, Next: offset}
	var process *store.Process
	allocation, err := store.Get(ctx, s, func(r store.Reader) (_ *store.Allocation, err error) {
		process, err = r.Process(ref.attempt.ID, ref.number)
		if err != nil {
			return nil, err
		}
		return r.Allocation(ref.attempt.ID, process.Node)
	})
	if err != nil {
		return session, err
	}
	filter := store.LogFilter{RunID: ref.attempt.RunID, Attempt: ref.attempt.Number, Rank: new(process.LogRank()), Until: math.MaxInt64}
	chunks, err := s.LogFrom(ctx, filter, offset)
	if err != nil {
		return session, err
	}
	for _, chunk := range chunks {
		session.Output = append(session.Output, chunk.Data...)
		session.Next = chunk.FirstByte + int64(len(chunk.Data))
	}
	active := allocation.State == store.AllocationActive
	switch {
	case len(chunks) > 0:
	case process.Exit != nil && (offset >= process.Exit.LogBytes || !active):
		session.ExitCode = &process.Exit.Code
	case !active:
		session.ExitCode = new(exitUnknown)
	}
	return session, nil
}

// Stop asks for an exec session to be ended.
func Stop(ctx context.Context, s *store.Store, ref Ref) error {
	return s.Write(ctx, func(tx *store.Tx) error {
		p, err := tx.Process(ref.attempt.ID, ref.number)
		if err != nil {
			return err
		}
		p.ExecSession.Stop = true
		return tx.SaveProcess(p)
	})
}
