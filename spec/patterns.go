package spec

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// MaxPatternSize bounds the instructions that a spec's regular expressions compile to, all together. Each line of output is run through them all.
// Whatever else makes a pattern slow to parse or large to hold counts as instructions too.
const MaxPatternSize = 20_000

const maxSuitePatternSize = 10 * MaxPatternSize

// What costs about as much as one instruction.
const (
	rangesPerInstruction      = 8  // of a class
	groupsPerInstruction      = 16 // whose positions a match keeps at each instruction
	foldedRunesPerInstruction = 16 // of a range under (?i)
	// unicodeClassSize is for parsing the largest, such as \pL under (?i).
	unicodeClassSize = 100
)

// PatternSize is how much of [MaxPatternSize] the spec's regular expressions use, and whether they are within it.
// It stops counting once past the limit.
func (s *Spec) PatternSize() (size int, fits bool) {
	var p problems
	size = s.validatePatterns(&p)
	return size, len(p.list) == 0
}

// PatternsFit reports whether the spec's regular expressions are within [MaxPatternSize]. Those of a run that an earlier version stored may not be.
func (s *Spec) PatternsFit() bool {
	_, fits := s.PatternSize()
	return fits
}

// HasPatterns reports whether the spec has any regular expression.
func (s *Spec) HasPatterns() bool {
	return s.MetricsPattern != "" || s.ExtraPattern != "" || slices.ContainsFunc(s.Expect, func(e Expectation) bool { return e.Log != nil })
}

// validatePatterns returns their size. It compiles nothing, and parses nothing that its text shows to be too large.
func (s *Spec) validatePatterns(p *problems) int {
	total := 0
	charge := func(field string, size int) (fits bool) {
		total += size
		if total > MaxPatternSize {
			p.add(field, "brings the spec's patterns to %d instructions when compiled, over the limit of %d; "+
				`use * or + in place of large counts such as {1000}, and fewer classes such as \pL or wide ranges under (?i)`, total, MaxPatternSize)
		}
		return total <= MaxPatternSize
	}
	measure := func(field, pattern, advice string) *syntax.Regexp {
		parsing := parseSize(pattern)
		if total > MaxPatternSize || !charge(field, parsing) {
			return nil
		}
		tree, err := syntax.Parse(pattern, syntax.Perl)
		if err != nil {
			p.add(field, "is not a regular expression: %v%s", err, advice)
			return nil
		}
		charge(field, max(compiledSize(tree)-parsing, 0))
		return tree
	}
	measureSeries := func(field, pattern string) {
		tree := measure(field, pattern, "")
		if tree != nil && !slices.ContainsFunc(tree.CapNames(), func(name string) bool { return name != "" && name != "step" }) {
			p.add(field, `names no series; give each a group, as in 'it (?P<step>\d+) nll (?P<loss>\S+)'`)
		}
	}
	switch {
	case s.MetricsPattern != "" && s.ExtraPattern != "":
		p.add("extra_metrics_pattern", "adds to the common spellings, which metrics_pattern turns off; give only one, and join patterns with |")
	case s.MetricsPattern != "":
		measureSeries("metrics_pattern", s.MetricsPattern)
	case s.ExtraPattern != "":
		measureSeries("extra_metrics_pattern", s.ExtraPattern)
	}
	for i, e := range s.Expect[:min(len(s.Expect), maxExpectations)] {
		if e.Log != nil {
			measure(fmt.Sprintf("expect[%d].log", i), e.Log.Pattern(), "; put a backslash before each of ()[]{}*+?")
		}
	}
	return total
}

var (
	foldFlag = regexp.MustCompile(`\(\?[msU]*i`)
	// rangeEnd finds what may end a range, other than ASCII. Its group has the digits of \x{...}.
	rangeEnd = regexp.MustCompile(`-(?:\\x\{([[:xdigit:]]+)\}|\\[x0-7]|[^[:ascii:]])`)
)

// parseSize estimates the cost of parsing a pattern from its text. It errs on the high side.
func parseSize(pattern string) int {
	size := utf8.RuneCountInString(pattern)
	size += unicodeClassSize * (strings.Count(pattern, `\p`) + strings.Count(pattern, `\P`))
	if !foldFlag.MatchString(pattern) {
		return size
	}
	// The parser folds a range one rune at a time, up to the last rune that has a case.
	const lastFolded, lastOctal = 0x1E943, 0o777
	for _, end := range rangeEnd.FindAllStringSubmatch(pattern, -1) {
		literal, _ := utf8.DecodeLastRuneInString(end[0])
		escaped, _ := strconv.ParseInt(end[1], 16, 32) // 0 if there are no digits, and the largest if too many
		size += min(max(int(literal), int(escaped), lastOctal), lastFolded) / foldedRunesPerInstruction
	}
	return size
}

// compiledSize is at least the number of instructions that a pattern compiles to, less the two that every program has.
//
// An anchored pattern may become a one-pass program. There each instruction has its own copy of its class,
// and one that reads no text has a copy of every range that may come next.
func compiledSize(re *syntax.Regexp) int {
	link := 1
	if isAnchored(re) {
		link += leadingRanges(re) / rangesPerInstruction
	}
	return instructions(re, link) * (1 + re.MaxCap()/groupsPerInstruction)
}

func isAnchored(re *syntax.Regexp) bool {
	return re.Op == syntax.OpBeginText || slices.ContainsFunc(re.Sub, isAnchored)
}

// leadingRanges counts the ranges that any part of a pattern can start with.
func leadingRanges(re *syntax.Regexp) int {
	switch {
	case re.Op == syntax.OpLiteral && re.Flags&syntax.FoldCase != 0:
		return 2
	case re.Op == syntax.OpLiteral:
		return 1
	}
	ranges := len(re.Rune) / 2
	for _, sub := range re.Sub {
		ranges += leadingRanges(sub)
	}
	return ranges
}

// instructions counts a pattern's instructions. One that consumes no text costs link.
func instructions(re *syntax.Regexp, link int) int {
	inner := 0
	for _, sub := range re.Sub {
		inner += instructions(sub, link)
	}
	switch re.Op {
	case syntax.OpLiteral:
		return len(re.Rune)
	case syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return 1 + len(re.Rune)/2/rangesPerInstruction
	case syntax.OpConcat:
		return max(inner, link)
	case syntax.OpAlternate:
		return inner + len(re.Sub)*link
	case syntax.OpCapture, syntax.OpStar:
		return inner + 2*link
	case syntax.OpRepeat:
		copies := max(re.Min, re.Max, 1)
		return copies*inner + (copies-re.Min+1)*link
	default:
		return inner + link
	}
}
