package store

import (
	"ringside/spec"
	"ringside/wire"
)

// Quota is the most that a user's runs may hold at once. A nil field sets no limit.
type Quota struct {
	UserName string `gorm:"primaryKey"`
	Slots    *int
	CPUs     *int `gorm:"column:cpus"`
	Memory   *spec.Memory
}

// TableName is given because gorm takes "quota" for a plural.
func (Quota) TableName() string { return "quotas" }

// Quotas has each user's quota. A user with no entry has no limit.
func (r Reader) Quotas() (map[string]Quota, error) {
	rows, err := all[Quota](r.db)
	if err != nil {
		return nil, err
	}
	quotas := make(map[string]Quota, len(rows))
	for _, row := range rows {
		quotas[row.UserName] = row
	}
	return quotas, nil
}

// QuotaUse is what a user's running attempts count against a quota: a slot for each rank, and the cores and memory that they state.
type QuotaUse struct {
	Slots int
	spec.Resources
}

// QuotaUses has the use of each user who holds anything.
func (r Reader) QuotaUses() (map[string]QuotaUse, error) {
	query := r.db.Raw(`
		SELECT user_name, CAST(SUM(held.slots) AS BIGINT), CAST(SUM(held.cpus) AS BIGINT), CAST(SUM(held.memory) AS BIGINT) FROM (
			SELECT attempt_id, 1 AS slots, 0 AS cpus, 0 AS memory FROM slots
			UNION ALL
			SELECT attempt_id, slotless_ranks, cpus - unstated_cpus, memory FROM shares WHERE `+holdsResources+`
			UNION ALL
			SELECT attempt_id, 1, 0, 0 FROM processes WHERE role = ?
				AND attempt_id IN (SELECT attempt_id FROM slots UNION SELECT attempt_id FROM shares WHERE `+holdsResources+`)
		) AS held
		JOIN attempts ON attempts.id = attempt_id AND attempts.ended_at IS NULL JOIN runs ON runs.id = attempts.run_id
		GROUP BY user_name`, wire.RoleReader)
	uses := map[string]QuotaUse{}
	var user string
	var use QuotaUse
	err := each(query, []any{&user, &use.Slots, &use.CPUs, (*int64)(&use.Memory)}, func() error {
		uses[user] = use
		return nil
	})
	return uses, err
}

// SetQuota replaces a user's quota. One that sets no limit is deleted.
func (tx *Tx) SetQuota(quota Quota) error {
	tx.Wake(QueueTopic)
	quota.UserName = oneLine(quota.UserName)
	if quota.Slots == nil && quota.CPUs == nil && quota.Memory == nil {
		return tx.db.Where("user_name = ?", quota.UserName).Delete(&Quota{}).Error
	}
	return tx.upsert(&quota)
}
