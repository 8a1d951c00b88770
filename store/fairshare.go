package store

import (
	"database/sql"
	"errors"
)

// EndedUse is what an attempt that has ended counts for in fair share.
type EndedUse struct {
	User     string
	Slots    int
	From, To Time
}

// EachUseAfter calls add for each attempt that ended after a time, in the order of their ends.
func (r Reader) EachUseAfter(after Time, add func(EndedUse)) error {
	var use EndedUse
	query := r.db.Raw("SELECT user_name, quota_slots, started_at, ended_at FROM ledger WHERE ended_at > ? ORDER BY ended_at", int64(after))
	return each(query, []any{&use.User, &use.Slots, (*int64)(&use.From), (*int64)(&use.To)}, func() error {
		add(use)
		return nil
	})
}

// Overtaken has, by run, how often fair share has put later runs first.
func (r Reader) Overtaken() (map[int64]int, error) {
	var text []byte
	err := r.db.Raw("SELECT counts FROM overtaken").Row().Scan(&text)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return nil, err
	}
	counts := map[int64]int{}
	err = decode(text, &counts)
	return counts, err
}

// SetOvertaken replaces what [Reader.Overtaken] reads. It makes no frame.
func (tx *Tx) SetOvertaken(counts map[int64]int) error {
	return tx.db.Exec("INSERT INTO overtaken (id, counts) VALUES (1, ?) ON CONFLICT (id) DO UPDATE SET counts = excluded.counts", encode(&counts)).Error
}
