package store

import (
	"gorm.io/gorm/clause"

	"ringside/wire"
)

type quota struct {
	UserName string `gorm:"primaryKey"`
	Slots    int
}

func (quota) TableName() string { return "quotas" }

// Quotas has the most slots that each user may hold. A user with no entry has no limit.
func (r Reader) Quotas() (map[string]int, error) {
	rows, err := all[quota](r.db)
	if err != nil {
		return nil, err
	}
	quotas := make(map[string]int, len(rows))
	for _, row := range rows {
		quotas[row.UserName] = row.Slots
	}
	return quotas, nil
}

// SlotsInUse has the number of slots that each user's running attempts hold. A reader rank counts as one.
func (r Reader) SlotsInUse() (map[string]int, error) {
	rows, err := all[quota](r.db.Raw(`
		SELECT user_name, COUNT(*) AS slots FROM (
			SELECT attempt_id FROM slots
			UNION ALL
			SELECT attempt_id FROM processes WHERE role = ? AND attempt_id IN (SELECT attempt_id FROM slots)
		) AS held
		JOIN attempts ON attempts.id = attempt_id AND attempts.ended_at IS NULL JOIN runs ON runs.id = attempts.run_id
		GROUP BY user_name`, wire.RoleReader))
	if err != nil {
		return nil, err
	}
	used := make(map[string]int, len(rows))
	for _, row := range rows {
		used[row.UserName] = row.Slots
	}
	return used, nil
}

// SetQuota limits a user's slots, or with nil lifts the limit.
func (tx *Tx) SetQuota(user string, slots *int) error {
	tx.Wake(QueueTopic)
	if slots == nil {
		return tx.db.Where("user_name = ?", oneLine(user)).Delete(&quota{}).Error
	}
	return tx.db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&quota{oneLine(user), *slots}).Error
}
