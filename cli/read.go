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

// readFile reads a user's file, or standard input if path is -. Every failure is a usage error.
func readFile[T any](path string, read func(io.Reader) (T, error)) (T, error) {
	var none T
	file := os.Stdin
	if path != "-" {
		opened, err := os.Open(path)
		if err != nil {
			return none, usageErrorf("%v", err)
		}
		defer opened.Close()
		file = opened
	}
	value, err := read(file)
	if problem, ok := errors.AsType[*textfile.Problem](err); ok {
		return none, exitError{exitUsage, problem.In(path)}
	}
	if _, ok := errors.AsType[spec.Invalid](err); ok {
		return none, invalidIn(path, err)
	}
	if err != nil {
		return none, usageErrorf("%s: %v", path, err)
	}
	return value, nil
}

func readSuite(path string, overrides ...spec.Override) ([]*spec.Document, error) {
	return readFile(path, func(r io.Reader) ([]*spec.Document, error) {
		data, err := io.ReadAll(io.LimitReader(r, spec.MaxDocumentBytes+1)) // The extra byte lets the parser report a file that is too long.
		if err != nil {
			return nil, err
		}
		return spec.ParseAll(data, overrides...)
	})
}

// readLog reports on standard error what it could not read. It refuses a log in which it finds nothing.
func (a *app) readLog(path, pattern string) (*verdict.SavedLog, error) {
	doc, err := parseFlags(spec.KindCommand, spec.Override{Key: "command", Args: []string{":"}},
		spec.Override{Key: "metrics_pattern", Value: pattern, Verbatim: true, Origin: "--metrics-pattern"})
	if err != nil {
		return nil, err
	}
	log, err := readLogOrEvents(path, &doc.Spec)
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

func readLogOrEvents(path string, s *spec.Spec) (*verdict.SavedLog, error) {
	files, err := openEventFiles(path)
	if err != nil {
		return nil, err
	}
	defer files.close()
	if len(files.saved) == 0 {
		return readFile(path, func(r io.Reader) (*verdict.SavedLog, error) { return verdict.ReadLog(r, s) })
	}
	log, err := verdict.ReadEventFiles(files.saved, s)
	if err != nil {
		return nil, usageErrorf("%s: %v", path, err)
	}
	return log, nil
}

// invalidIn turns a spec's errors into a usage error. Any other error passes through.
func invalidIn(file string, err error) error {
	invalid, ok := errors.AsType[spec.Invalid](err)
	if problem, sent := errors.AsType[*spec.Problem](err); sent && len(problem.Errors) > 0 {
		invalid = problem.Errors
		ok = true
		file = ""
	}
	if !ok {
		return err
	}
	if file == "" {
		// The line numbers would refer to a generated document that the user never saw.
		for i := range invalid {
			invalid[i].Line = 0
		}
	}
	return exitError{exitUsage, invalid.In(cmp.Or(file, "ringside"))}
}
