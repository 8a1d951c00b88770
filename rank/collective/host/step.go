package host

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"ringside/spec"
)

// pollSlice is the longest sleep between two checks of the context.
const pollSlice = 50 * time.Millisecond

var errSilent = errors.New("the peer is silent")

// stepper drives transfers over a mesh.
type stepper struct {
	*mesh
	spinner spinner
	polls   []unix.PollFd
	armed   []link // the owner of each of polls
}

// run returns when all the transfers are done.
func (s *stepper) run(ctx context.Context, transfers []transfer) error {
	// Dial all peers before waiting for any, or a ring would deadlock.
	for _, dialling := range [...]bool{true, false} {
		for i := range transfers {
			if t := &transfers[i]; s.links[t.peer] == nil && (t.peer > s.group.Rank) == dialling {
				if err := s.connect(ctx, t.peer); err != nil {
					return s.explain(ctx, t, err)
				}
			}
		}
	}
	for {
		moved, open, err := s.advance(ctx, transfers)
		switch {
		case err != nil:
			return err
		case moved:
			s.spinner.progressed()
		case open != nil && !s.spinner.again():
			if err := s.sleep(ctx, transfers); err != nil {
				return err
			}
		}
		if open == nil {
			return nil
		}
	}
}

// advance gives each transfer one try, and returns the last that is still open.
func (s *stepper) advance(ctx context.Context, transfers []transfer) (moved bool, open *transfer, err error) {
	for i := range transfers {
		t := &transfers[i]
		if !t.due() {
			continue
		}
		var some bool
		if t.sending {
			some, err = s.links[t.peer].push(t)
		} else {
			some, err = s.links[t.peer].pull(t)
		}
		if err != nil {
			return false, nil, s.explain(ctx, t, err)
		}
		moved = moved || some
		if !t.finished {
			open = t
		}
	}
	return moved, open, nil
}

// sleep blocks until a transfer makes progress.
func (s *stepper) sleep(ctx context.Context, transfers []transfer) error {
	deadline := time.Now().Add(s.group.Timeout)
	for {
		s.polls = s.polls[:0]
		s.armed = s.armed[:0]
		for i := range transfers {
			if t := &transfers[i]; t.due() {
				s.polls = append(s.polls, s.links[t.peer].arm(t))
				s.armed = append(s.armed, s.links[t.peer])
			}
		}
		moved, err := s.pollArmed(ctx, transfers, deadline)
		for i, l := range s.armed {
			l.disarm(s.polls[i].Revents != 0)
		}
		if err != nil || moved {
			return err
		}
		moved, _, err = s.advance(ctx, transfers)
		if err != nil || moved {
			return err
		}
	}
}

// pollArmed retries the transfers, whose links are armed. If none moves, it waits for a signal for up to pollSlice.
func (s *stepper) pollArmed(ctx context.Context, transfers []transfer, deadline time.Time) (moved bool, err error) {
	moved, open, err := s.advance(ctx, transfers)
	if err != nil || moved {
		return moved, err
	}
	left := time.Until(deadline)
	if left <= 0 || ctx.Err() != nil {
		return false, s.explain(ctx, open, errSilent)
	}
	_, err = unix.Poll(s.polls, int(min(left, pollSlice).Milliseconds())+1)
	return false, unlessBusy(err)
}

// explain turns a transfer's failure into the call's error.
func (s *stepper) explain(ctx context.Context, t *transfer, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	self := s.group.Members[s.group.Rank]
	peer := s.group.Members[t.peer]
	node := s.endpoints[t.peer].Node
	if theirs, ok := errors.AsType[mismatch](err); ok {
		return fmt.Errorf("ranks made different calls on %s: rank %d is in %v, but rank %d is in %w", s.group.Name, self, t.signature, peer, theirs)
	}
	if errors.Is(err, errSilent) {
		return &spec.Cause{
			Code:     spec.CauseCollectiveTimeout,
			Rank:     &peer,
			Evidence: fmt.Sprintf("rank %d waited %v for rank %d on %s, in %v", self, spec.Duration(s.group.Timeout), peer, node, t.signature),
			Advice:   fmt.Sprintf("Read the log of rank %d, which is stuck or waits for another. If it is only slow, raise comm.timeout.", peer),
		}
	}
	cause := &spec.Cause{
		Code:     spec.CausePeerUnreachable,
		Rank:     &peer,
		Evidence: fmt.Sprintf("rank %d cannot reach rank %d on %s, in %v: %v", self, peer, node, t.signature, err),
		Advice:   fmt.Sprintf("Read the log of rank %d, which may have failed first.", peer),
	}
	if !s.sharesMemory(t.peer) {
		cause.Advice += fmt.Sprintf(" If it did not, check that other nodes can reach %s; a worker's --advertise sets that address.", s.endpoints[t.peer].TCP)
	}
	return cause
}
