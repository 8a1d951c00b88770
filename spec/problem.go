package spec

import (
	"fmt"
	"strings"
)

// Problem is an error answer of the API, as application/problem+json.
type Problem struct {
	Title  string       `json:"title"`
	Status int          `json:"status"`
	Detail string       `json:"detail"`
	Errors []FieldError `json:"errors,omitempty"`
}

func (p *Problem) Error() string { return p.Detail }

// FieldError is one thing wrong with a spec or a request.
type FieldError struct {
	Field   string `json:"field" doc:"The key at fault, such as train.optimizer.lr; empty for the whole document."`
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
	Origin  string `json:"origin,omitempty" doc:"The flag that set the key, if it was not in the document."`
	Message string `json:"message" doc:"What is wrong and the fix. It reads on from the field's name."`
}

// In formats the error for a document called file, as in
// "job.yaml:12:3: nodes must be at least 1".
func (e FieldError) In(file string) string {
	where := file
	switch {
	case e.Origin != "":
		where = e.Origin
	case e.Line > 0 && file == "":
		where = fmt.Sprintf("line %d, column %d", e.Line, e.Column)
	case e.Line > 0:
		where = fmt.Sprintf("%s:%d:%d", file, e.Line, e.Column)
	}
	if where != "" {
		where += ": "
	}
	return where + strings.TrimSpace(e.Field+" "+e.Message)
}

// Invalid is everything that is wrong with a spec.
type Invalid []FieldError

// InvalidField is an [Invalid] with one fault, whose message reads on from the field's name.
func InvalidField(field, format string, args ...any) error {
	return Invalid{{Field: field, Message: fmt.Sprintf(format, args...)}}
}

func (errs Invalid) Error() string { return errs.In("") }

// In formats each error on its own line, for a document called file.
func (errs Invalid) In(file string) string {
	lines := make([]string, len(errs))
	for i, e := range errs {
		lines[i] = e.In(file)
	}
	return strings.Join(lines, "\n")
}

// position is where a key was given.
type position struct {
	line, column int
	origin       string
}

// problems collects errors, and places each at its key in the document.
type problems struct {
	at   map[string]position
	list Invalid
}

const maxProblems = 20

// add places the error at field, or at the nearest enclosing key that was given.
func (p *problems) add(field, format string, args ...any) {
	key := field
	for key != "" {
		if _, given := p.at[key]; given {
			break
		}
		key = key[:max(strings.LastIndexAny(key, ".["), 0)]
	}
	p.addAt(p.at[key], field, format, args...)
}

func (p *problems) addAt(at position, field, format string, args ...any) {
	if len(p.list) < maxProblems {
		p.list = append(p.list, FieldError{
			Field: field, Line: at.line, Column: at.column, Origin: at.origin, Message: fmt.Sprintf(format, args...),
		})
	}
}

// err is nil if there is no problem.
func (p *problems) err() error { return p.list.Err() }

// refuse reports a key that was given although it does not apply to a neighbouring choice.
func (p *problems) refuse(field string, misplaced bool, choice string) {
	if misplaced {
		p.add(field, "does not apply to %s; remove it", choice)
	}
}
