package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"time"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict/hang"
	"ringside/verdict/nonfinite"
	"ringside/verdict/pace"
	"ringside/verdict/ranks"
	"ringside/wire"
)

const (
	// staleAfter is the age from which a summary's node is out of touch. Three summaries are due in that time.
	staleAfter = 6 * time.Second
	// hangSettle is how long ranks get to move on after a node or this server was out of touch, unless hang_timeout is shorter.
	hangSettle = 10 * time.Second
	// rewriteAfter is the least time before a warning is replaced by one like it. Each write is a frame that the run keeps.
	rewriteAfter = 10 * time.Second
	// announceHangAfter outlasts most evaluations and saves, and comes before PyTorch's own timeout of 10 minutes.
	announceHangAfter = 5 * time.Minute
)

// watched is what the leader remembers of a running attempt. A new leader starts without it, and only waits a little longer.
type watched struct {
	id         string
	due        time.Time
	cost       time.Duration // of the last look, in processor time
	complained bool

	inTouchSince  time.Time // zero while a node is out of touch
	hearingSince  time.Time // zero while every node is
	hangWrittenAt time.Time
	paceWrittenAt time.Time
	hangAnnounced bool
	nearTimeout   bool
}

// news is what a look at an attempt has to write.
type news struct {
	warnings []spec.Cause
	// hungAt is a moment in the middle of the hang that is warned of.
	hungAt        time.Time
	withdrawsHang bool
	// withdrawsStraggler ends the wait for a spare. The warning stays.
	withdrawsStraggler bool
	announcesHang      *spec.Cause
	failure            *spec.Cause
}

func (n *news) empty() bool {
	return len(n.warnings) == 0 && !n.withdrawsHang && !n.withdrawsStraggler && n.announcesHang == nil && n.failure == nil
}

// look judges the attempt's summaries outside the writer's lock, and writes only if that changes the run.
func (a *watched) look(ctx context.Context, m *Manager) error {
	var run *store.Run
	var summaries store.Summaries
	var asks store.Asks
	now := m.Clock.Now()
	err := m.Store.View(ctx, func(r store.Reader) error {
		attempt, err := r.Attempt(a.id)
		if err != nil {
			return err
		}
		run, err = r.Run(attempt.RunID)
		if err != nil {
			return err
		}
		if !isUnderWay(attempt) || !run.Spec.Probed() {
			return errStale
		}
		asks = attempt.Asks
		summaries, err = r.Summaries(a.id, now)
		return err
	})
	if err != nil {
		return err
	}
	found := a.judge(run, summaries, asks, now)
	if found.empty() {
		return nil
	}
	if err := m.lead(ctx, func(tx *store.Tx) error { return found.write(tx, a.id) }); err != nil {
		return err
	}
	a.remember(found, now)
	return nil
}

func isUnderWay(attempt *store.Attempt) bool {
	return attempt.Outcome == "" && attempt.DoneAt == nil && attempt.EndedAt == nil
}

func (a *watched) judge(run *store.Run, summaries store.Summaries, asks store.Asks, now time.Time) news {
	var found news
	snapshot := summaries.Snapshot()
	oldest, inTouch := contactWith(summaries)
	a.inTouchSince = a.trueSince(a.inTouchSince, inTouch, now)
	a.hearingSince = a.trueSince(a.hearingSince, hearsAnyNode(summaries), now)

	a.nearTimeout = isNearTimeout(snapshot, time.Duration(run.Spec.HangTimeout))

	standing := run.HangWarning()
	if hung := hang.Judge(snapshot, hang.Patience(snapshot)); hung != nil {
		warning := fromProbe(&hung.Cause, run)
		if a.outdates(standing, hung, now) {
			found.warnings = append(found.warnings, *warning)
			found.hungAt = now.Add(-hung.Waited / 2)
		}
		if hung.Waited >= announceHangAfter && !a.hangAnnounced {
			found.announcesHang = warning
		}
	} else {
		found.withdrawsHang = standing != nil && inTouch
	}

	slow := fromProbe(pace.Judge(snapshot), run)
	found.withdrawsStraggler = hasRecovered(run, slow)
	if now.Sub(a.paceWrittenAt) < rewriteAfter {
		slow = nil
	}
	gradient := fromProbe(nonfinite.Judge(snapshot), run)
	if gradient != nil && run.Spec.OnNonfinite == spec.NonfiniteFail {
		found.failure = gradient
		gradient = nil
	}
	found.warnings = append(found.warnings, newWarnings(run, slow, gradient, probeOff(summaries, run))...)
	if found.failure != nil || awaitsTrace(asks, snapshot, now) {
		return found
	}
	if inTouch {
		found.failure = a.overdueHang(run, snapshot, oldest, now)
	} else {
		found.failure = a.silentNode(run, summaries, snapshot, now)
	}
	return found
}

// contactWith reports whether every node that still works on the attempt is in touch, and the age of the oldest summary among them.
func contactWith(summaries store.Summaries) (oldest time.Duration, inTouch bool) {
	connected := true
	for _, node := range summaries {
		if !node.Active {
			continue
		}
		connected = connected && node.Connected
		// A node whose ranks have all ended has nothing new to say.
		if slices.ContainsFunc(node.Summary.Ranks, func(r wire.RankReport) bool { return r.Liveness != wire.Gone }) {
			oldest = max(oldest, node.Age)
		}
	}
	return oldest, connected && oldest < staleAfter
}

// trueSince updates the time since which something has held without a break, which is zero while it does not hold.
// A look that is long overdue is a break too, since this server was then paused or without its database.
func (a *watched) trueSince(since time.Time, holds bool, now time.Time) time.Time {
	switch {
	case !holds:
		return time.Time{}
	case since.IsZero(), now.Sub(a.due) > staleAfter:
		return now
	}
	return since
}

// outdates reports whether a verdict should replace the standing warning. The longer a hang lasts, the less often its words do.
func (a *watched) outdates(standing *spec.Cause, hung *hang.Verdict, now time.Time) bool {
	if standing == nil || !standing.SameCulprit(&hung.Cause) {
		return true
	}
	return standing.Evidence != hung.Cause.Evidence && now.Sub(a.hangWrittenAt) >= max(rewriteAfter, hung.Waited/4)
}

// isNearTimeout reports whether ranks' wait passes hang_timeout around now.
func isNearTimeout(snapshot ranks.Snapshot, timeout time.Duration) bool {
	if timeout == 0 {
		return false
	}
	hung := hang.Judge(snapshot, max(timeout-watchEvery, timeout/2))
	return hung != nil && hung.Waited < timeout+staleAfter
}

// awaitsTrace reports whether a rank may be writing a profile's trace, for which the others have to wait.
func awaitsTrace(asks store.Asks, snapshot ranks.Snapshot, now time.Time) bool {
	if asks.Profile == nil || now.After(asks.ProfileUntil.Time()) {
		return false
	}
	return slices.ContainsFunc(snapshot.Ranks, func(r ranks.Rank) bool {
		answered := r.Profile != nil && r.Profile.Number == asks.Profile.Number
		return !answered && r.Liveness != wire.Gone && slices.Contains(asks.Profile.WorldRanks, r.WorldRank)
	})
}

// overdueHang is a hang that has outlasted hang_timeout, if there is one. Every node must have reported since it did.
func (a *watched) overdueHang(run *store.Run, snapshot ranks.Snapshot, oldest time.Duration, now time.Time) *spec.Cause {
	timeout := time.Duration(run.Spec.HangTimeout)
	if timeout == 0 || now.Sub(a.inTouchSince) < min(timeout, hangSettle) {
		return nil
	}
	hung := hang.Judge(snapshot, timeout)
	if hung == nil || hung.Waited < timeout+oldest {
		return nil
	}
	cause := fromProbe(&hung.Cause, run)
	hang.Conclude(cause)
	cause.Evidence += fmt.Sprintf("; hang_timeout is %v", run.Spec.HangTimeout)
	return cause
}

func (a *watched) remember(written news, now time.Time) {
	for _, warning := range written.warnings {
		switch {
		case warning.Hangs():
			a.hangWrittenAt = now
		case warning.Code == spec.CauseStraggler, warning.Code == spec.CauseInputBound:
			a.paceWrittenAt = now
		}
	}
	if written.announcesHang != nil {
		a.hangAnnounced = true
	}
	if written.withdrawsHang {
		a.hangAnnounced = false
	}
}

// write does nothing if the attempt has been told to stop meanwhile. Its last summaries are judged at its end.
func (n *news) write(tx *store.Tx, attemptID string) error {
	w, err := loadAttempt(tx, attemptID)
	if err != nil {
		return err
	}
	if !isUnderWay(w.attempt) {
		return errStale
	}
	if !n.hungAt.IsZero() {
		if err := tx.NoteHang(attemptID, store.TimeOf(n.hungAt)); err != nil {
			return err
		}
	}
	if n.withdrawsHang {
		withdrawHang(w.run)
		if err := w.forgetHang(); err != nil {
			return err
		}
	}
	if n.withdrawsStraggler {
		w.run.Retry.Straggler = nil
	}
	if err := w.putWarnings(n.warnings); err != nil {
		return err
	}
	if n.announcesHang != nil {
		if err := w.announceHang(n.announcesHang, w.announce); err != nil {
			return err
		}
	}
	switch {
	case n.failure != nil:
		return w.fail(*n.failure)
	case n.withdrawsHang, n.withdrawsStraggler, len(n.warnings) > 0:
		return tx.SaveRun(w.run)
	}
	return nil
}
