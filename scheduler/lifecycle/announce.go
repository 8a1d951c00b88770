package lifecycle

import (
	"fmt"
	"time"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

const (
	// rememberFor is how long a hang or a straggler that was announced is not announced again.
	rememberFor = 30 * 24 * time.Hour
	// maxPerHour bounds the events of one type about one run.
	maxPerHour = 5
	// maxPerMatrix bounds the events of one type about the runs of a group's matrices.
	maxPerMatrix = 10
)

// announceEnd tells webhooks of a NaN, a hang or a straggler that ended the attempt, and that its run starts again.
func (w *attemptWrite) announceEnd() error {
	if err := w.announceCause(); err != nil {
		return err
	}
	if w.run.State != spec.Queued {
		return nil
	}
	what := fmt.Sprintf("starts again after attempt %d: %s", w.attempt.Number, w.run.Reason)
	return w.announceSparingly(spec.EventRunRestarted, what, w.attempt.Cause)
}

func (w *attemptWrite) announceCause() error {
	cause := w.attempt.Cause
	switch {
	case cause == nil:
		return nil
	case cause.Nonfinite():
		return w.announce(spec.EventRunNonfinite, "went non-finite: "+w.attempt.Reason, cause)
	case cause.Hangs(), cause.Code == spec.CauseCollectiveTimeout, cause.Code == spec.CauseStalled:
		return w.announceHang(cause, w.announceSparingly)
	}
	return w.announceStraggler(cause)
}

// announceHang announces a hang only once, even if it goes on to end the attempt.
func (w *attemptWrite) announceHang(cause *spec.Cause, send func(kind, what string, cause *spec.Cause) error) error {
	isNew, err := w.isNews(w.hangSubject())
	if err != nil || !isNew {
		return err
	}
	return send(spec.EventRunHang, "hangs: "+verdict.Summarise(cause), cause)
}

// forgetHang is for ranks that have moved on. Their next hang is a new one.
func (w *attemptWrite) forgetHang() error {
	if !w.tx.KeepsEvents() {
		return nil
	}
	return w.tx.ForgetAnnouncement(w.hangSubject())
}

func (w *attemptWrite) hangSubject() string { return "hang of attempt " + w.attempt.ID }

// announceStraggler passes over other warnings. A rank is announced once for each node on which it is slow.
func (w *attemptWrite) announceStraggler(warning *spec.Cause) error {
	if warning.Code != spec.CauseStraggler {
		return nil
	}
	subject := fmt.Sprintf("straggler of run %d on %q", w.run.ID, warning.Node)
	if warning.WorldRank != nil {
		subject += fmt.Sprintf(", rank %d", *warning.WorldRank)
	}
	isNew, err := w.isNews(subject)
	if err != nil || !isNew {
		return err
	}
	return w.announceSparingly(spec.EventRunStraggler, "is slowed: "+verdict.Summarise(warning), warning)
}

// isNews records that a subject has come up, and reports whether no server has announced it yet.
func (w *attemptWrite) isNews(subject string) (bool, error) {
	if !w.tx.KeepsEvents() {
		return false, nil
	}
	times, err := w.tx.CountAnnouncement(subject, rememberFor)
	return times == 1, err
}

// announceSparingly keeps a crash loop from flooding a webhook. The last event before a silence says so.
func (w *attemptWrite) announceSparingly(kind, what string, cause *spec.Cause) error {
	if !w.tx.KeepsEvents() {
		return nil
	}
	times, err := w.tx.CountAnnouncement(fmt.Sprintf("%s of run %d", kind, w.run.ID), time.Hour)
	if err != nil || times > maxPerHour {
		return err
	}
	if times == maxPerHour {
		what += fmt.Sprintf(" (that makes %d within an hour, so this run sends no more %s until that hour is over)", maxPerHour, kind)
	}
	return w.announce(kind, what, cause)
}

// announce has no limit for one run, because receivers count on getting every NaN and every long hang.
func (w *attemptWrite) announce(kind, what string, cause *spec.Cause) error {
	event := eventOf(kind, w.run, what)
	event.Cause = cause.WithOrigin()
	return announceOfRun(w.tx, w.run, event)
}

// announceOfRun keeps a matrix from flooding a webhook. Its runs' ends are counted by state, so that successes hide no failure.
func announceOfRun(tx *store.Tx, run *store.Run, event spec.Event) error {
	if run.Parameters == nil || !tx.KeepsEvents() {
		return tx.Announce(event)
	}
	subject := fmt.Sprintf("%s of group %d", event.Type, *run.GroupID)
	period := time.Hour
	if event.Type == spec.EventRunEnded {
		subject += ", " + string(run.State)
		period = rememberFor
	}
	times, err := tx.CountAnnouncement(subject, period)
	if err != nil || times > maxPerMatrix {
		return err
	}
	if times == maxPerMatrix {
		event.Text += fmt.Sprintf(" (that makes %d such events of group %d, so the next are left out)", maxPerMatrix, *run.GroupID)
	}
	return tx.Announce(event)
}

func eventOf(kind string, run *store.Run, what string) spec.Event {
	text := fmt.Sprintf("run %d (%s) %s", run.ID, run.Name, what)
	return spec.Event{Type: kind, Text: text, Run: new(run.Summary())}
}

func (w *attemptWrite) announceNonfinite(warning *spec.Cause) error {
	return w.announce(spec.EventRunNonfinite, "went non-finite, and goes on: "+verdict.Summarise(warning), warning)
}
