package store

import (
	"database/sql"
	"errors"
	"fmt"

	"ringside/spec"
	"ringside/verdict/usage"
)

// usageKeys has, for each key, its column and the join that it needs.
var usageKeys = map[spec.UsageBy]struct{ column, join string }{
	spec.UsageByUser: {column: "user_name"},
	spec.UsageByTag:  {column: "COALESCE(tag, '')", join: "LEFT JOIN run_tags USING (run_id)"},
	spec.UsageByNode: {column: "nodes"},
}

// wholeRun selects the rows of runs that had one attempt, which lies within the period. Most are, and the database adds them up.
const wholeRun = "sole AND started_at >= @from AND ended_at < @to"

// usageQuery is one reading of usage.
type usageQuery struct {
	Reader
	by     spec.UsageBy
	bounds map[string]any
	tally  *usage.Tally
	// timelines are those of the running runs that may have lost more than the ledger says.
	timelines map[int64]spec.Timeline
}

// Usage adds up the attempts' use from one time until before another. Those that have not ended count up to now.
func (r Reader) Usage(by spec.UsageBy, from, to, now Time) (spec.UsageList, error) {
	if _, known := usageKeys[by]; !known {
		return spec.UsageList{}, fmt.Errorf("usage by %q %w", by, ErrNotFound)
	}
	q := usageQuery{
		Reader: r, by: by, bounds: map[string]any{"from": int64(from), "to": int64(to)},
		tally: usage.NewTally(spanOf(from, to)), timelines: map[int64]spec.Timeline{},
	}
	if err := q.readTimelines(now); err != nil {
		return spec.UsageList{}, err
	}
	if err := errors.Join(q.addWholeRuns(), q.addOtherEnded(), q.addRunning(now)); err != nil {
		return spec.UsageList{}, err
	}
	return q.tally.List(), nil
}

// readTimelines leaves out a first attempt that never hung, which can have lost nothing yet.
func (q *usageQuery) readTimelines(now Time) error {
	runs, err := all[Run](q.db.Select("id", "state", "attempt").Where("state IN ?", placedStates).
		Where("attempt > 1 OR EXISTS (SELECT 1 FROM attempts WHERE run_id = runs.id AND hangs IS NOT NULL)"))
	if err != nil {
		return err
	}
	for _, run := range runs {
		q.timelines[run.ID], err = q.Timeline(&run, now)
		if err != nil {
			return err
		}
	}
	return nil
}

// slotsByKey reads the value of a key's column, given the attempt's number of slots.
func (q *usageQuery) slotsByKey(value string, slots int) (byKey map[string]int, err error) {
	if q.by != spec.UsageByNode {
		return map[string]int{value: slots}, nil
	}
	err = decode([]byte(value), &byKey)
	return byKey, err
}

func (q *usageQuery) addWholeRuns() error {
	key := usageKeys[q.by]
	weight := "CAST(slots AS DOUBLE PRECISION)"
	if q.by == spec.UsageByNode {
		weight = "CAST(1 AS DOUBLE PRECISION)" // Each node's own slots are in the key's value.
	}
	query := q.db.Raw(fmt.Sprintf(`SELECT %s, COUNT(*), SUM(%s * (ended_at - started_at)), SUM(%[2]s * lost_micros)
		FROM ledger %s WHERE ended_at >= @from AND %s GROUP BY 1`, key.column, weight, key.join, wholeRun), q.bounds)
	var value string
	var sum usage.Sum
	return each(query, []any{&value, &sum.Runs, &sum.Used, &sum.Lost}, func() error {
		factors, err := q.slotsByKey(value, 1)
		for name, factor := range factors {
			q.tally.Add(name, usage.Sum{Runs: sum.Runs, Used: sum.Used * float64(factor), Lost: sum.Lost * float64(factor)})
		}
		return err
	})
}

// addOtherEnded adds the attempts that span a bound, and those of runs with several.
func (q *usageQuery) addOtherEnded() error {
	key := usageKeys[q.by]
	query := q.db.Raw(fmt.Sprintf(`SELECT %s, slots, run_id, attempt, started_at, ended_at, faulted, lost
		FROM ledger %s WHERE ended_at >= @from AND started_at < @to AND NOT (%s)`, key.column, key.join, wholeRun), q.bounds)
	var value string
	var slots int
	var attempt usage.Attempt
	var lost sql.RawBytes
	return each(query, []any{&value, &slots, &attempt.Run, &attempt.Number, &attempt.From, &attempt.To, &attempt.Faulted, &lost}, func() error {
		attempt.Lost = nil
		if timeline, running := q.timelines[attempt.Run]; running {
			attempt.Lost = usage.Lost(&attempt, timeline)
		} else if err := decode(lost, &attempt.Lost); err != nil {
			return err
		}
		byKey, err := q.slotsByKey(value, slots)
		for name, slots := range byKey {
			q.tally.AddAttempt(name, slots, &attempt)
		}
		return err
	})
}

// addRunning adds each allocation of the attempts that have not ended.
func (q *usageQuery) addRunning(now Time) error {
	key := usageKeys[q.by]
	query := q.db.Raw(fmt.Sprintf(`SELECT %s, slots, run_id, number, placed_at FROM (
			SELECT user_name, node AS nodes, slots, run_id, number, placed_at FROM runs
			JOIN attempts ON run_id = runs.id AND number = attempt JOIN shares ON attempt_id = attempts.id
			WHERE runs.state IN ?
		) AS running %s`, key.column, key.join), placedStates)
	var name string
	var text sql.RawBytes
	var attempt usage.Attempt
	var placed int64
	return each(query, []any{&name, &text, &attempt.Run, &attempt.Number, &placed}, func() error {
		var slots []int
		if err := decode(text, &slots); err != nil {
			return err
		}
		attempt.Span = spanOf(Time(placed), now)
		attempt.Lost = usage.Lost(&attempt, q.timelines[attempt.Run])
		q.tally.AddAttempt(name, len(slots), &attempt)
		return nil
	})
}
