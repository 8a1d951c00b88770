package runlog

import (
	"regexp"
	"strings"

	"ringside/formats/textfile"
)

// matcher is a compiled row of [signatures] or [launcherLines].
type matcher struct {
	phrases            []string
	keywords           *textfile.Keywords
	pattern, exception *regexp.Regexp // either may be nil
}

// newMatcher takes phrases between bars, an expression that a line must match, and one that it must not. Either expression may be empty.
func newMatcher(words, pattern, exception string) matcher {
	m := matcher{phrases: strings.Split(words, "|")}
	m.keywords = textfile.NewKeywords(m.phrases...)
	if pattern != "" {
		m.pattern = regexp.MustCompile(pattern)
	}
	if exception != "" {
		m.exception = regexp.MustCompile(exception)
	}
	return m
}

// matches reports whether a line has one of the phrases and matches the pattern, but not the exception.
func (m *matcher) matches(text []byte) bool {
	if !m.keywords.In(text) {
		return false
	}
	if m.pattern != nil && !m.pattern.Match(text) {
		return false
	}
	return m.exception == nil || !m.exception.Match(text)
}
