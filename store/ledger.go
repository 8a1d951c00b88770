package store

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"ringside/spec"
	"ringside/verdict/usage"
)

// The ledger has one row for each attempt that has ended, however many nodes it had. Nothing deletes from it.

// RecordUsage enters an attempt that has just ended. Its run's timeline also revises what the
// earlier attempts have lost, since only a later one shows which steps had to be done again.
func (tx *Tx) RecordUsage(run *Run, ended *Attempt, timeline spec.Timeline) error {
	nodes, err := tx.slotsByNode(ended.ID)
	if err != nil {
		return err
	}
	slots := 0
	for _, count := range nodes {
		slots += count
	}
	if timeline.Goodput != nil && ended.Number > 1 {
		if err := tx.reviseLost(run.ID, timeline); err != nil {
			return err
		}
	}
	attempt := usage.Attempt{Span: spanOf(ended.PlacedAt, *ended.EndedAt), Number: ended.Number, Faulted: usage.IsFault(ended.Cause)}
	lost := usage.Lost(&attempt, timeline)
	sole := ended.Number == 1 && run.State.Ended()
	return tx.db.Exec(`INSERT INTO ledger (ended_at, run_id, attempt, started_at, sole, user_name, slots, quota_slots, faulted, lost_micros, lost, nodes)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		attempt.To, run.ID, ended.Number, attempt.From, sole, run.UserName, slots, run.Spec.QuotaSlots(),
		attempt.Faulted, usage.Micros(lost, attempt.Span), encodeSpans(lost), encode(&nodes)).Error
}

// spanOf is empty if the clock was set back between the two times.
func spanOf(from, to Time) usage.Span {
	return usage.Span{From: int64(from), To: int64(max(from, to))}
}

func encodeSpans(spans []usage.Span) any {
	if len(spans) == 0 {
		return nil
	}
	return encode(&spans)
}

func (r Reader) slotsByNode(attemptID string) (map[string]int, error) {
	nodes := map[string]int{}
	var node string
	var text sql.RawBytes
	err := each(r.db.Raw("SELECT node, slots FROM shares WHERE attempt_id = ?", attemptID), []any{&node, &text}, func() error {
		var slots []int
		err := decode(text, &slots)
		nodes[node] = len(slots)
		return err
	})
	return nodes, err
}

// reviseLost rewrites those of a run's rows whose lost time the timeline changes.
func (tx *Tx) reviseLost(runID int64, timeline spec.Timeline) error {
	var revised []usage.Attempt
	var row usage.Attempt
	var text sql.RawBytes
	query := tx.db.Raw(`SELECT attempt, started_at, ended_at, faulted, lost FROM ledger
		WHERE (ended_at, run_id, attempt) IN (SELECT ended_at, run_id, number FROM attempts WHERE run_id = ?)`, runID)
	err := each(query, []any{&row.Number, &row.From, &row.To, &row.Faulted, &text}, func() error {
		var stored []usage.Span
		if err := decode(text, &stored); err != nil {
			return err
		}
		row.Lost = usage.Lost(&row, timeline)
		if !slices.Equal(row.Lost, stored) {
			revised = append(revised, row)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, a := range revised {
		err := tx.db.Exec("UPDATE ledger SET lost_micros = ?, lost = ? WHERE ended_at = ? AND run_id = ? AND attempt = ?",
			usage.Micros(a.Lost, a.Span), encodeSpans(a.Lost), a.To, runID, a.Number).Error
		if err != nil {
			return err
		}
	}
	return nil
}

// judgeLedgerBacklog applies goodput to the rows that the migration made, which SQL cannot do.
func (s *Store) judgeLedgerBacklog(ctx context.Context) error {
	var ids []int64
	if err := s.reader(ctx).db.Table("ledger_backlog").Limit(1000).Pluck("run_id", &ids).Error; err != nil {
		return err
	}
	var errs []error
	for _, id := range ids {
		errs = append(errs, s.Write(ctx, func(tx *Tx) error { return tx.judgeBacklogged(id) }))
	}
	return errors.Join(errs...)
}

// judgeBacklogged takes a run off the backlog, if it is on it.
func (tx *Tx) judgeBacklogged(runID int64) error {
	taken := tx.db.Exec("DELETE FROM ledger_backlog WHERE run_id = ?", runID)
	if taken.Error != nil || taken.RowsAffected == 0 {
		return taken.Error
	}
	run, err := tx.Run(runID)
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	timeline, err := tx.Timeline(run, tx.Now)
	if err != nil {
		return err
	}
	return tx.reviseLost(runID, timeline)
}
