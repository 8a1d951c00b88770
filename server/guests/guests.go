// Package guests adds processes to a running attempt, for `ringside exec` and the ssh replacement, and serves their output.
package guests

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// exitUnknown is what ssh exits with when it cannot tell how a command ended.
const exitUnknown = 255

// Exec starts a command beside one of a run's ranks.
func Exec(ctx context.Context, s *store.Store, runID int64, exec spec.Exec) (guest spec.Guest, err error) {
	err = s.Write(ctx, func(tx *store.Tx) error {
		run, err := tx.Run(runID)
		if err != nil {
			return err
		}
		if run.State != spec.Running {
			return fmt.Errorf("run %d is %s, and only a running one can be looked into: %w", run.ID, run.State, store.ErrConflict)
		}
		if ranks := run.Spec.Processes(); exec.Rank >= ranks {
			return spec.InvalidField("rank", "%d is not one of the run's ranks; use 0 to %d", exec.Rank, ranks-1)
		}
		attempt, err := tx.CurrentAttempt(run)
		if err != nil {
			return err
		}
		rank, err := tx.Process(attempt.ID, exec.Rank)
		if err != nil {
			return err
		}
		if rank.State != spec.RankRunning {
			return fmt.Errorf("rank %d has ended; choose another: %w", rank.Rank, store.ErrConflict)
		}
		p := &store.Process{AttemptID: attempt.ID, Node: rank.Node, Rank: rank.Rank, LocalRank: rank.LocalRank, Role: wire.RoleExec,
			Guest: &store.Guest{Command: spec.Command{Args: exec.Command}}, State: spec.RankPending}
		err = tx.AddGuest(p)
		guest = spec.Guest{ID: idOf(attempt, p), Output: []byte{}}
		return err
	})
	return guest, err
}

// Spawn starts a script on one of an attempt's nodes, once for each key.
func Spawn(ctx context.Context, s *store.Store, attemptID string, spawn wire.Spawn) (guest spec.Guest, err error) {
	err = s.Write(ctx, func(tx *store.Tx) error {
		attempt, err := tx.LiveAttempt(attemptID)
		if err != nil {
			return err
		}
		p, err := tx.GuestByKey(attemptID, spawn.Key)
		if errors.Is(err, store.ErrNotFound) {
			p, err = addSpawned(tx, attempt, spawn)
		}
		if err == nil {
			guest.ID = idOf(attempt, p)
		}
		return err
	})
	return guest, err
}

func addSpawned(tx *store.Tx, attempt *store.Attempt, spawn wire.Spawn) (*store.Process, error) {
	if attempt.Outcome != "" {
		return nil, store.ErrAttemptEnded
	}
	share, err := tx.Share(attempt.ID, spawn.Host)
	if errors.Is(err, store.ErrNotFound) {
		nodes, listErr := tx.AttemptNodes(attempt.ID)
		i := slices.IndexFunc(nodes, func(n store.Node) bool { return n.Address == spawn.Host || strings.HasPrefix(n.Name, spawn.Host+".") })
		if listErr != nil {
			return nil, listErr
		} else if i < 0 {
			return nil, spec.InvalidField("host", "%.100q is not one of this run's nodes; use the names in $RINGSIDE_HOSTFILE", spawn.Host)
		}
		share, err = tx.Share(attempt.ID, nodes[i].Name)
	}
	if err != nil {
		return nil, err
	}
	p := &store.Process{AttemptID: attempt.ID, Node: share.Node, Rank: share.Place, Role: wire.RoleSSH, SpawnKey: &spawn.Key,
		Guest: &store.Guest{Command: spec.Command{Script: spawn.Script}}, State: spec.RankPending}
	return p, tx.AddGuest(p)
}

func idOf(attempt *store.Attempt, p *store.Process) string {
	return fmt.Sprintf("%d-%d", attempt.Number, p.Number)
}

// Ref names a guest that exists.
type Ref struct {
	id      string
	attempt *store.Attempt
	number  int
}

// AttemptID is that of the guest's attempt.
func (ref Ref) AttemptID() string { return ref.attempt.ID }

// Find reads the id of one of a run's guests.
func Find(r store.Reader, runID int64, id string) (Ref, error) {
	first, second, _ := strings.Cut(id, "-")
	attemptNumber, _ := strconv.ParseInt(first, 10, 32) // no attempt and no guest has the number 0
	number, _ := strconv.ParseInt(second, 10, 32)
	attempt, err := r.AttemptOf(runID, int(attemptNumber))
	if err != nil {
		return Ref{}, err
	}
	p, err := r.Process(attempt.ID, int(number))
	if err == nil && p.Guest == nil {
		err = fmt.Errorf("guest %.40q %w", id, store.ErrNotFound)
	}
	return Ref{id, attempt, int(number)}, err
}

// Await returns once a guest has output from offset on or has ended, or after the wait.
func Await(ctx context.Context, s *store.Store, ref Ref, offset int64, wait time.Duration) (spec.Guest, error) {
	changed, stop := s.Watch(store.GuestTopic(ref.attempt.ID))
	defer stop()
	for over := time.After(wait); ; {
		guest, err := store.Get(ctx, s, func(r store.Reader) (spec.Guest, error) { return ref.read(r, offset) })
		if err != nil || len(guest.Output) > 0 || guest.ExitCode != nil {
			return guest, err
		}
		select {
		case <-changed:
		case <-over:
			return guest, nil
		case <-ctx.Done():
			return guest, ctx.Err()
		}
	}
}

func (ref Ref) read(r store.Reader, offset int64) (spec.Guest, error) {
	guest := spec.Guest{ID: ref.id, Output: []byte{}, Next: offset}
	p, err := r.Process(ref.attempt.ID, ref.number)
	if err != nil {
		return guest, err
	}
	chunks, err := r.LogFrom(store.LogFilter{RunID: ref.attempt.RunID, Attempt: ref.attempt.Number, Rank: new(p.LogRank()), Until: math.MaxInt64}, offset)
	for _, chunk := range chunks {
		guest.Output, guest.Next = append(guest.Output, chunk.Data...), chunk.FirstByte+int64(len(chunk.Data))
	}
	if len(chunks) > 0 || err != nil {
		return guest, err
	}
	share, err := r.Share(ref.attempt.ID, p.Node)
	switch {
	case err != nil:
	case p.Exit != nil && (offset >= p.Exit.LogBytes || share.State != store.ShareActive):
		guest.ExitCode = &p.Exit.Code
	case share.State != store.ShareActive:
		guest.ExitCode = new(exitUnknown)
	}
	return guest, err
}

// Stop asks for a guest to be ended.
func Stop(ctx context.Context, s *store.Store, ref Ref) error {
	return s.Write(ctx, func(tx *store.Tx) error {
		p, err := tx.Process(ref.attempt.ID, ref.number)
		if err != nil {
			return err
		}
		p.Guest.Stop = true
		return tx.SaveProcess(p)
	})
}
