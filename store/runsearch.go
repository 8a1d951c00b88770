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
	Sort   string // oldest, name or longest
	Offset int
	Now    Time // where the runs that have not ended are measured to
}

var likeEscaper = strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`)

func (s RunSearch) apply(query *gorm.DB) *gorm.DB {
	for word := range strings.FieldsSeq(oneLine(s.Words)) {
		id, _ := ParseRunID(word) // no run has the id 0
		query = query.Where(`(LOWER(name || ' ' || user_name || ' ' || reason) LIKE LOWER(?) ESCAPE '\' OR id = ?)`, "%"+likeEscaper.Replace(word)+"%", id)
	}
	if s.Kind != "" {
		query = query.Where("kind = ?", s.Kind)
	}
	switch s.Sort {
	case "oldest":
		query = query.Order("id")
	case "name":
		query = query.Order("LOWER(name)")
	case "longest":
		query = query.Order("COALESCE(COALESCE(ended_at, " + FormatID(int64(s.Now)) + ") - started_at, -1) DESC")
	}
	return query.Offset(s.Offset)
}
