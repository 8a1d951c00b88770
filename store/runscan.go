package store

import (
	"fmt"
	"reflect"

	"gorm.io/gorm"

	"ringside/spec"
)

// RunSummaries is [Reader.Runs] as lists show them.
func (r Reader) RunSummaries(f RunFilter) ([]spec.Run, error) {
	return summarise(r.filtered(f).Order("id DESC"), f.Limit)
}

// summarise reads the runs that a query selects. expected is only a hint for the capacity of the list, which is never nil.
func summarise(query *gorm.DB, expected int) ([]spec.Run, error) {
	summaries := make([]spec.Run, 0, expected)
	err := eachRun(query, func(run *Run) { summaries = append(summaries, run.Summary()) })
	return summaries, err
}

// eachRun scans a query's rows into one Run, which visit must not keep. A run is over a kilobyte, and gorm would
// allocate each several times over. That garbage brings on collections, which are what makes a list slow.
func eachRun(query *gorm.DB, visit func(*Run)) error {
	var run Run
	statement := query.Statement
	if err := statement.Parse(&run); err != nil {
		return err
	}
	columns := statement.Schema.DBNames
	targets := make([]any, len(columns))
	for i, column := range columns {
		field := statement.Schema.FieldsByDBName[column]
		targets[i] = field.ReflectValueOf(statement.Context, reflect.ValueOf(&run)).Addr().Interface()
		if field.Serializer != nil {
			targets[i] = jsonColumn{into: targets[i]}
		}
	}
	return each(query.Select(columns), targets, func() error {
		visit(&run)
		run = Run{}
		return nil
	})
}

// jsonColumn decodes a column in place. A null leaves the value alone.
type jsonColumn struct{ into any }

// Scan implements [database/sql.Scanner].
func (c jsonColumn) Scan(value any) error {
	switch text := value.(type) {
	case nil:
		return nil
	case string:
		return decode([]byte(text), c.into)
	case []byte:
		return decode(text, c.into)
	}
	return fmt.Errorf("a column of JSON holds a %T", value)
}
