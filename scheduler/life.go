package scheduler

import (
	"fmt"
	"math"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

// life moves one attempt and its run on, within one write.
type life struct {
	tx      *store.Tx
	run     *store.Run
	attempt *store.Attempt
}

func loadLife(tx *store.Tx, attemptID string) (*life, error) {
	attempt, err := tx.Attempt(attemptID)
	if err != nil {
		return nil, err
	}
	run, err := tx.Run(attempt.RunID)
	return &life{tx, run, attempt}, err
}

func (l *life) ended() bool { return l.attempt.EndedAt != nil }

// stop tells every node to end its share. The first outcome that is asked for stands.
func (l *life) stop(outcome spec.State, reason string) error {
	if l.ended() || l.attempt.Outcome != "" {
		return nil
	}
	l.attempt.Outcome, l.attempt.Reason = outcome, reason
	if err := l.tx.SaveAttempt(l.attempt); err != nil {
		return err
	}
	l.run.State, l.run.Reason = spec.Stopping, reason
	return l.tx.SaveRun(l.run)
}

// fail stops the attempt for a fault that is not a process's own.
func (l *life) fail(cause spec.Cause) error {
	if l.ended() || l.attempt.FoundAt != nil {
		return nil
	}
	l.attempt.Finding, l.attempt.FoundAt = &cause, &l.tx.Now
	if l.attempt.Outcome != "" {
		return l.tx.SaveAttempt(l.attempt)
	}
	return l.stop(spec.Failed, verdict.Summarise(&cause))
}

// advance takes the step, if any, that the attempt's shares and processes now allow.
func (l *life) advance() error {
	if l.ended() {
		return nil
	}
	active, err := l.tx.HasShare(l.attempt.ID, store.ShareActive)
	switch {
	case err != nil:
		return err
	case !active:
		return l.finish()
	case l.run.State != spec.Starting:
		return nil
	}
	if pending, err := l.tx.HasProcess(l.attempt.ID, spec.RankPending); pending || err != nil {
		return err
	}
	l.run.State, l.run.Reason = spec.Running, "running "+describeSize(l.run)
	return l.tx.SaveRun(l.run)
}

// finish judges an attempt whose output is all stored, and ends its run.
func (l *life) finish() error {
	l.attempt.EndedAt, l.run.EndedAt = &l.tx.Now, &l.tx.Now
	if err := l.tx.SaveAttempt(l.attempt); err != nil {
		return err
	}
	if l.attempt.Outcome == spec.Cancelled {
		l.run.State, l.run.Reason = spec.Cancelled, l.attempt.Reason
		return l.tx.SaveRun(l.run)
	}
	cause, err := l.cause()
	if err != nil {
		return err
	}
	if cause == nil {
		cause = verdict.FailedCheck(l.run.Checks)
	}
	if l.run.Cause = cause; cause != nil {
		l.run.State, l.run.Reason = spec.Failed, verdict.Summarise(cause)
	} else {
		l.run.State, l.run.Reason = spec.Succeeded, describeSize(l.run)+" finished"
	}
	return l.tx.SaveRun(l.run)
}

// cause is why the attempt failed, or nil if it did not.
func (l *life) cause() (*spec.Cause, error) {
	if l.attempt.Outcome != spec.Failed {
		return nil, nil
	}
	processes, err := l.tx.Processes(l.attempt.ID)
	if err != nil {
		return nil, err
	}
	var endings []verdict.Ending
	for _, p := range processes {
		if p.Critical {
			endings = append(endings, verdict.Ending{Rank: p.Rank, Node: p.Node, Exit: p.Exit, Reported: p.Reported})
		}
	}
	var finding *verdict.Finding
	if l.attempt.Finding != nil {
		finding = &verdict.Finding{Cause: *l.attempt.Finding, At: l.attempt.FoundAt.Time()}
	}
	cause := verdict.FirstCause(finding, endings)
	if cause == nil {
		return &spec.Cause{Code: spec.CauseExit, Evidence: l.attempt.Reason, Advice: "Read the logs of the run and of its workers."}, nil
	}
	if cause.Code != spec.CauseExit || cause.Rank == nil {
		return cause, nil
	}
	return cause, l.addLastLine(cause)
}

func (l *life) addLastLine(cause *spec.Cause) error {
	const enough = 4 << 10
	chunks, _, err := l.tx.LogTail(store.LogFilter{RunID: l.run.ID, Attempt: l.attempt.Number, Rank: cause.Rank, Until: math.MaxInt64}, enough)
	var tail []byte
	for _, chunk := range chunks {
		tail = append(tail, chunk.Data...)
	}
	if line := verdict.LastLine(tail); line != "" {
		cause.Evidence = fmt.Sprintf("%s; its last line: %s", cause.Evidence, line)
	}
	return err
}
