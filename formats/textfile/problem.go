package textfile

import "fmt"

// Problem is something wrong or ambiguous in a file. Readers of settings return
// it as their error; readers of logs report it and read on.
type Problem struct {
	Line    int    `json:"line,omitempty"` // from 1; 0 for the file as a whole
	Message string `json:"message"`
}

// Problemf words a problem at a line.
func Problemf(line int, format string, args ...any) *Problem {
	return &Problem{Line: line, Message: fmt.Sprintf(format, args...)}
}

func (p *Problem) Error() string {
	if p.Line == 0 {
		return p.Message
	}
	return fmt.Sprintf("line %d: %s", p.Line, p.Message)
}

// In words the problem for a file, as in "hosts:3: message".
func (p *Problem) In(file string) string {
	if p.Line == 0 {
		return file + ": " + p.Message
	}
	return fmt.Sprintf("%s:%d: %s", file, p.Line, p.Message)
}

// Problems keeps the first few problems of a log.
type Problems []Problem

const maxProblems = 20

// Addf adds a problem, unless there are enough already.
func (list *Problems) Addf(line int, format string, args ...any) {
	switch {
	case len(*list) < maxProblems:
		*list = append(*list, *Problemf(line, format, args...))
	case len(*list) == maxProblems:
		*list = append(*list, Problem{Line: line, Message: "more problems follow, which are not listed"})
	}
}
