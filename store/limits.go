package store

import (
	"slices"
	"strings"

	"gorm.io/gorm/clause"

	"ringside/spec"
)

// DefaultLimit stands for a user's name in the limit of all members.
const DefaultLimit = ""

type limitRow struct {
	UserName             string
	MaxPriority          *int
	MaxTimeout, MaxGrace *int64
}

func (limitRow) TableName() string { return "limits" }

func (l limitRow) limit() spec.Limit {
	return spec.Limit{MaxPriority: l.MaxPriority, MaxTimeout: (*spec.Duration)(l.MaxTimeout), MaxGrace: (*spec.Duration)(l.MaxGrace)}
}

// Limits lists the default limit and users' own.
func (r Reader) Limits() (spec.LimitList, error) {
	list := spec.LimitList{Users: []spec.UserLimit{}}
	rows, err := all[limitRow](r.db)
	for _, row := range rows {
		if row.UserName == DefaultLimit {
			list.Default = row.limit()
		} else {
			list.Users = append(list.Users, spec.UserLimit{User: row.UserName, Limit: row.limit()})
		}
	}
	slices.SortFunc(list.Users, func(a, b spec.UserLimit) int { return strings.Compare(a.User, b.User) })
	return list, err
}

// LimitOf is a user's own limit, laid over the default.
func (r Reader) LimitOf(user string) (spec.Limit, error) {
	var limit spec.Limit
	var row limitRow
	query := r.db.Raw("SELECT max_priority, max_timeout, max_grace FROM limits WHERE user_name IN (?, ?) ORDER BY user_name", DefaultLimit, strings.TrimSpace(user))
	err := each(query, []any{&row.MaxPriority, &row.MaxTimeout, &row.MaxGrace}, func() error {
		limit = row.limit().Over(limit) // the default sorts first
		return nil
	})
	return limit, err
}

// SetLimit replaces a user's own limit, or the default.
func (tx *Tx) SetLimit(user string, limit spec.Limit) error {
	row := limitRow{UserName: user, MaxPriority: limit.MaxPriority, MaxTimeout: (*int64)(limit.MaxTimeout), MaxGrace: (*int64)(limit.MaxGrace)}
	return tx.db.Clauses(clause.OnConflict{
		Columns:   []clause.Column{{Name: "user_name"}},
		DoUpdates: clause.AssignmentColumns([]string{"max_priority", "max_timeout", "max_grace"}),
	}).Create(&row).Error
}

// DeleteLimit removes a user's own limit, or the default, if there is one.
func (tx *Tx) DeleteLimit(user string) error {
	return tx.db.Exec("DELETE FROM limits WHERE user_name = ?", user).Error
}
