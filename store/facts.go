package store

import (
	"encoding/json"
	"fmt"
	"slices"

	"ringside/spec"
	"ringside/wire"
)

// LifecycleTopic is woken when an attempt has a new fact, or awaits its verdict.
const LifecycleTopic Topic = "lifecycle"

// Fact is something that a process's output shows, and that its run has to act on.
// One of Warnings, Failure and Event is set.
type Fact struct {
	AttemptID string `json:"-"`
	Process   int    `json:"-"`

	Warnings []spec.Cause `json:"warnings,omitempty"`
	// Failure stops the attempt.
	Failure *spec.Cause `json:"failure,omitempty"`
	// Event is a built-in rank's diagnosis, warning, fabric, check or cause.
	Event *wire.Event `json:"event,omitempty"`
}

// RecordFact queues a fact for the scheduler. It writes no control state, so an output transaction may call it.
//
// Repeats that cannot change the run are not stored and wake nobody, so thousands of ranks may all say the same.
func (tx *Tx) RecordFact(fact Fact) error {
	switch {
	case fact.Failure != nil:
		return tx.insertUnlessRepeated(fact, fmt.Sprintf("failure %.100q", fact.Failure.Code), 1)
	case fact.Event != nil && fact.Event.Warning != nil:
		return tx.insertUnlessRepeated(fact, fmt.Sprintf("rank warning %.100q", fact.Event.Warning.Code), 1)
	case fact.Event != nil:
		return tx.insertFact(fact, nil)
	}
	for _, warning := range fact.Warnings {
		// An earlier step replaces a warning, and a second report of one step shows that no rank stands out.
		key := fmt.Sprintf("warning %.100q", warning.Code)
		if warning.Step != nil {
			key += fmt.Sprint(" at ", *warning.Step)
		}
		single := Fact{AttemptID: fact.AttemptID, Process: fact.Process, Warnings: []spec.Cause{warning}}
		if err := tx.insertUnlessRepeated(single, key, 2); err != nil {
			return err
		}
	}
	return nil
}

// insertUnlessRepeated drops a fact once enough processes have recorded its key, or its own process has done so enough times.
//
// It uses no unique index. On PostgreSQL, a conflict would make output wait for the write
// that applies the first fact, while that write waits for the run that output has locked.
func (tx *Tx) insertUnlessRepeated(fact Fact, key string, enough int) error {
	var processes, own int
	query := tx.db.Raw("SELECT COUNT(DISTINCT process), COUNT(*) FILTER (WHERE process = ?) FROM facts WHERE attempt_id = ? AND repeat_key = ?",
		fact.Process, fact.AttemptID, key)
	if err := query.Row().Scan(&processes, &own); err != nil {
		return err
	}
	if processes >= enough || own >= enough {
		return nil
	}
	return tx.insertFact(fact, &key)
}

func (tx *Tx) insertFact(fact Fact, repeatKey *string) error {
	body, err := json.Marshal(fact)
	if err != nil {
		return fmt.Errorf("encode a fact: %w", err)
	}
	tx.Wake(LifecycleTopic)
	return tx.db.Exec("INSERT INTO facts (attempt_id, process, at, repeat_key, body) VALUES (?, ?, ?, ?, ?)",
		fact.AttemptID, fact.Process, tx.Now, repeatKey, string(body)).Error
}

// PendingFact is a fact that has yet to be applied.
type PendingFact struct {
	ID        int64
	AttemptID string
	Process   int
	At        Time // when it was recorded
	Body      string
}

// Decode returns the fact as it was recorded.
func (p PendingFact) Decode() (Fact, error) {
	fact := Fact{AttemptID: p.AttemptID, Process: p.Process}
	err := json.Unmarshal([]byte(p.Body), &fact)
	return fact, err
}

// PendingFacts lists up to limit of an attempt's facts, oldest first.
func (r Reader) PendingFacts(attemptID string, limit int) ([]PendingFact, error) {
	var facts []PendingFact
	fact := PendingFact{AttemptID: attemptID}
	query := r.db.Raw("SELECT id, process, at, body FROM facts WHERE attempt_id = ? AND NOT applied ORDER BY id LIMIT ?", attemptID, limit)
	err := each(query, []any{&fact.ID, &fact.Process, &fact.At, &fact.Body}, func() error {
		facts = append(facts, fact)
		return nil
	})
	return facts, err
}

// RetireFacts takes facts off the queue. It goes by their ids and not by a
// cursor, because facts do not commit in the order of their ids.
func (tx *Tx) RetireFacts(facts ...PendingFact) error {
	for batch := range slices.Chunk(facts, batchRows) {
		ids := make([]int64, len(batch))
		for i, fact := range batch {
			ids[i] = fact.ID
		}
		if err := tx.db.Exec("DELETE FROM facts WHERE id IN ? AND repeat_key IS NULL", ids).Error; err != nil {
			return err
		}
		if err := tx.db.Exec("UPDATE facts SET applied = ?, body = '' WHERE id IN ?", true, ids).Error; err != nil {
			return err
		}
	}
	return nil
}

// AttemptsDue lists the attempts that have pending facts, or await their verdict.
func (r Reader) AttemptsDue() ([]string, error) {
	query := r.db.Raw(`SELECT attempt_id FROM facts WHERE NOT applied
		UNION SELECT id FROM attempts WHERE done_at IS NOT NULL AND ended_at IS NULL`)
	return scanColumn[string](query)
}
