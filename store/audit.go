package store

import (
	"context"

	"ringside/spec"
)

// Change is one entry of the audit record.
type Change struct {
	ID        int64
	At        Time
	UserName  string
	TokenName string
	Action    string
	Target    string
	Detail    string
}

// TableName implements gorm's Tabler.
func (Change) TableName() string { return "audit" }

// Describe is the entry as the API shows it.
func (c *Change) Describe() spec.Change {
	return spec.Change{At: c.At.Time(), User: c.UserName, Token: c.TokenName, Action: c.Action, Target: c.Target, Detail: c.Detail}
}

type changeKey struct{}

// Audited makes the first write under the context that succeeds record a change, in the same commit.
func Audited(ctx context.Context, change Change) context.Context {
	return context.WithValue(ctx, changeKey{}, &change)
}

// about sets the audited change's target, for a write that creates the target and so learns its id.
func (tx *Tx) about(target string) {
	if tx.change != nil && tx.change.ID == 0 {
		tx.change.Target = target
	}
}

// Detail says in the audited change what the write changed, where its route does not.
func (tx *Tx) Detail(detail string) {
	if tx.change != nil && tx.change.ID == 0 {
		tx.change.Detail = oneLine(detail)
	}
}

func (tx *Tx) recordChange() error {
	change := tx.change
	if change == nil || change.ID != 0 {
		return nil
	}
	change.At = tx.Now
	change.Target = oneLine(change.Target)
	return tx.db.Create(change).Error
}

// Record adds an entry to the audit record, for an action that writes nothing else.
func (s *Store) Record(ctx context.Context, change Change) error {
	return s.Write(Audited(ctx, change), func(tx *Tx) error {
		tx.Detail(change.Detail)
		return nil
	})
}

// Audit lists up to limit changes whose ids are below before, newest first.
func (r Reader) Audit(before int64, limit int) ([]Change, error) {
	return all[Change](r.db.Where("id < ?", before).Order("id DESC").Limit(limit))
}
