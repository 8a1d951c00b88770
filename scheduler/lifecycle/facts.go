package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
	"ringside/wire"
)

// factsPerWrite keeps the writer free for others while thousands of ranks each report something.
const factsPerWrite = 128

// badFactError is the error of a fact that could not be applied.
type badFactError struct {
	fact store.PendingFact
	err  error
}

func (e *badFactError) Error() string {
	return fmt.Sprintf("apply a fact of process %d: %v", e.fact.Process, e.err)
}

func (e *badFactError) Unwrap() error { return e.err }

func hasPendingFacts(r store.Reader, attemptID string) (bool, error) {
	facts, err := r.PendingFacts(attemptID, 1)
	return len(facts) > 0, err
}

// applyFacts applies an attempt's oldest facts and retires them in the same write, so each counts once.
func (m *Manager) applyFacts(tx *store.Tx, attemptID string) error {
	facts, err := tx.PendingFacts(attemptID, factsPerWrite)
	if err != nil || len(facts) == 0 {
		return err
	}
	w, err := loadAttempt(tx, attemptID)
	if errors.Is(err, store.ErrNotFound) {
		return tx.RetireFacts(facts...) // the run was deleted
	}
	if err != nil {
		return err
	}
	if w.ended() {
		return tx.RetireFacts(facts...)
	}
	batch := factBatch{attemptWrite: w, health: m.Health}
	for _, fact := range facts {
		if err := recovering(func() error { return batch.apply(fact) }); err != nil {
			return &badFactError{fact, err}
		}
	}
	if batch.runChanged {
		if err := tx.SaveRun(w.run); err != nil {
			return err
		}
	}
	return tx.RetireFacts(facts...)
}

// skippingBadFacts repeats a write that applies facts until no fact is in its way.
// A fact that can never be applied is dropped, and fails its own attempt.
func (m *Manager) skippingBadFacts(ctx context.Context, write func() error) error {
	for {
		err := write()
		bad, isBad := errors.AsType[*badFactError](err)
		if !isBad || mayPass(err) {
			return err
		}
		m.Log.Error("cannot apply a fact, so its attempt fails", "attempt", bad.fact.AttemptID, "error", err)
		if err := m.Store.Write(ctx, bad.failAttempt); err != nil {
			return err
		}
	}
}

func (e *badFactError) failAttempt(tx *store.Tx) error {
	if err := tx.RetireFacts(e.fact); err != nil {
		return err
	}
	return fail(tx, e.fact.AttemptID, spec.Cause{
		Code:     spec.CauseExit,
		Evidence: fmt.Sprintf("the server could not act on what process %d reported", e.fact.Process),
		Advice:   adviceServerError,
	})
}

// factBatch applies facts to one attempt. It leaves the run to be saved once for all its checks.
type factBatch struct {
	*attemptWrite
	health     Health
	runChanged bool
}

func (b *factBatch) apply(pending store.PendingFact) error {
	fact, err := pending.Decode()
	if err != nil {
		return err
	}
	b.foundAt = pending.At
	switch {
	case fact.Failure != nil:
		return b.failUnlessStopping(*fact.Failure)
	case fact.Event != nil:
		return b.applyEvent(fact.Process, fact.Event)
	}
	return b.warn(fact.Warnings...)
}

func (b *factBatch) applyEvent(process int, event *wire.Event) error {
	switch {
	case event.Diagnosis != nil:
		return b.addDiagnosisPart(b.health, *event.Diagnosis)
	case event.Warning != nil:
		return b.warnOfRank(*event.Warning)
	case event.Fabric != nil:
		b.run.Fabric = event.Fabric
		b.runChanged = true
	case event.Check != nil:
		b.setCheck(*event.Check)
	case event.Cause != nil:
		return b.tx.SetReportedCause(b.attempt.ID, process, event.Cause)
	}
	return nil
}

// warnOfRank takes a built-in rank's warning, and adds the node of the rank that it names.
func (b *factBatch) warnOfRank(warning spec.Cause) error {
	if warning.Nonfinite() && slices.ContainsFunc(b.run.Warnings, func(w spec.Cause) bool { return w.Nonfinite() }) {
		return nil // the loss and the gradients go wrong together
	}
	if warning.Rank != nil {
		process, err := b.tx.Process(b.attempt.ID, *warning.Rank)
		if err == nil { // the warning is worth keeping without a node
			warning.Node = process.Node
		}
	}
	if isNewStraggler(b.run, &warning) { // A straggler counts in every attempt, even if the run has that warning already.
		warning.Attempt = b.attempt.Number
		verdict.Attribute(&warning, &b.run.Spec)
		b.runChanged = true
		return b.putWarnings([]spec.Cause{warning})
	}
	return b.warn(warning)
}

// setCheck replaces any earlier check of the same name.
func (b *factBatch) setCheck(check spec.Check) {
	b.runChanged = true
	i := slices.IndexFunc(b.run.Checks, func(c spec.Check) bool { return c.Name == check.Name })
	if i < 0 {
		b.run.Checks = append(b.run.Checks, check)
		return
	}
	b.run.Checks[i] = check
}
