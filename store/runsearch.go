package store

import (
	"strings"

	"gorm.io/gorm"

	"ringside/spec"
)

// RunSearch narrows and orders a [RunFilter]. Zero fields select all, newest first.
type RunSearch struct {
	Words  string // each is part of the name, user or reason, in any case, or is the id
	Kind   spec.Kind
	Group  int64
	User   string
	Sort   string // oldest, name, longest or ended
	Offset int
	Now    Time // where the runs that have not ended are measured to
}

func (s RunSearch) apply(query *gorm.DB) *gorm.DB {
	for word := range strings.FieldsSeq(oneLine(s.Words)) {
		id, _ := ParseRunID(word) // no run has the id 0
		query = query.Where("(? OR id = ?)", holdsText("name || ' ' || user_name || ' ' || reason", word), id)
	}
	if s.Kind != "" {
		query = query.Where("kind = ?", s.Kind)
	}
	if s.User != "" {
		query = query.Where("user_name = ?", oneLine(s.User))
	}
	if s.Group != 0 {
		query = query.Where("group_id = ?", s.Group)
	}
	switch s.Sort {
	case "oldest":
		query = query.Order("id")
	case "ended":
		query = query.Where("ended_at IS NOT NULL").Order("ended_at DESC")
	case "name":
		query = query.Order("LOWER(name)")
	case "longest":
		query = query.Order("COALESCE(COALESCE(ended_at, " + FormatID(int64(s.Now)) + ") - started_at, -1) DESC")
	}
	return query.Offset(s.Offset)
}
