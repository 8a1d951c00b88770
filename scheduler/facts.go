package scheduler

import (
	"context"
	"slices"
	"time"

	"ringside/spec"
	"ringside/store"
)

const factsPerWrite = 256

// ApplyFacts applies what ingest records, until ctx ends.
func (s *Scheduler) ApplyFacts(ctx context.Context) {
	changed, stop := s.store.Watch(store.LifecycleTopic)
	defer stop()
	for ctx.Err() == nil {
		due, _ := store.Get(ctx, s.store, store.Reader.AttemptsDue)
		for _, id := range due {
			if err := s.lead(ctx, func(tx *store.Tx) error { return applyFacts(tx, id) }); err != nil {
				s.log.Error("cannot apply an attempt's facts", "attempt", id, "error", err)
			}
		}
		select {
		case <-changed:
		case <-time.After(retryAfter):
		case <-ctx.Done():
		}
	}
}

func applyFacts(tx *store.Tx, attemptID string) error {
	for {
		facts, err := tx.PendingFacts(attemptID, factsPerWrite)
		if err != nil || len(facts) == 0 {
			return err
		}
		for _, pending := range facts {
			if err := applyFact(tx, pending); err != nil {
				return err
			}
		}
		if err := tx.RetireFacts(facts...); err != nil {
			return err
		}
	}
}

func applyFact(tx *store.Tx, pending store.PendingFact) error {
	fact, err := pending.Decode()
	if err != nil {
		return err
	}
	l, err := loadLife(tx, fact.AttemptID)
	if err != nil || l.ended() {
		return err
	}
	switch event := fact.Event; {
	case fact.Failure != nil:
		return Fail(tx, fact.AttemptID, *fact.Failure)
	case event == nil:
		return l.warn(fact.Warnings)
	case event.Diagnosis != nil:
		return Diagnosed(tx, fact.AttemptID, *event.Diagnosis)
	case event.Warning != nil:
		return WarnOfRank(tx, fact.AttemptID, *event.Warning)
	case event.Fabric != nil:
		l.run.Fabric = event.Fabric
		return tx.SaveRun(l.run)
	case event.Check != nil:
		if i := slices.IndexFunc(l.run.Checks, func(c spec.Check) bool { return c.Name == event.Check.Name }); i >= 0 {
			l.run.Checks[i] = *event.Check
		} else {
			l.run.Checks = append(l.run.Checks, *event.Check)
		}
		return tx.SaveRun(l.run)
	}
	process, err := tx.Process(fact.AttemptID, fact.Process)
	if err != nil || process.Reported != nil {
		return err
	}
	process.Reported = fact.Event.Cause
	return tx.SaveProcess(process)
}
