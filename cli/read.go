package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"ringside/formats/textfile"
	"ringside/spec"
	"ringside/verdict"
)

// readFile reads a user's file, or with - the standard input. Whatever goes wrong is wrong usage.
func readFile[T any](path string, read func(io.Reader) (T, error)) (value T, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return value, usageErrorf("%v", err)
		}
		defer file.Close()
	}
	value, err = read(file)
	if problem, is := errors.AsType[*textfile.Problem](err); is {
		return value, exitError{exitUsage, problem.In(path)}
	} else if _, is := errors.AsType[spec.Invalid](err); is {
		return value, invalidIn(path, err)
	} else if err != nil {
		return value, usageErrorf("%s: %v", path, err)
	}
	return value, nil
}

func readSuite(path string, overrides ...spec.Override) ([]*spec.Document, error) {
	return readFile(path, func(r io.Reader) ([]*spec.Document, error) {
		data, err := io.ReadAll(io.LimitReader(r, spec.MaxDocumentBytes+1)) // one more, so that the parser can say so
		if err != nil {
			return nil, err
		}
		return spec.ParseAll(data, overrides...)
	})
}

// readLog says what it left out on standard error, and refuses a log that shows nothing.
func (a *app) readLog(path, pattern string) (*verdict.SavedLog, error) {
	doc, err := parseFlags(spec.KindCommand, spec.Override{Key: "command", Args: []string{":"}},
		spec.Override{Key: "metrics_pattern", Value: pattern, Verbatim: true, Origin: "--metrics-pattern"})
	if err != nil {
		return nil, err
	}
	log, err := readFile(path, func(r io.Reader) (*verdict.SavedLog, error) { return verdict.ReadLog(r, &doc.Spec) })
	if err != nil {
		return nil, err
	}
	for _, problem := range log.Problems {
		fmt.Fprintln(a.stderr, problem.In(path))
	}
	if log.Empty() {
		return nil, exitError{exitUsage, path + " " + verdict.NothingToRead}
	}
	return log, nil
}

// invalidIn turns the faults of a spec into wrong usage. Any other error passes through.
func invalidIn(file string, err error) error {
	invalid, ok := errors.AsType[spec.Invalid](err)
	if problem, sent := errors.AsType[*spec.Problem](err); sent && len(problem.Errors) > 0 {
		invalid, ok, file = problem.Errors, true, ""
	}
	if !ok {
		return err
	}
	if file == "" { // the lines would be those of a document that the user never saw
		for i := range invalid {
			invalid[i].Line = 0
		}
	}
	return exitError{exitUsage, invalid.In(cmp.Or(file, "ringside"))}
}
