package spec

import (
	"fmt"
	"regexp/syntax"
	"slices"
)

// MaxPatternSize bounds the instructions that a spec's regular expressions compile to, all together. Each line of output is run through them all.
const MaxPatternSize = 20_000

// PatternsFit reports whether the spec's regular expressions are within [MaxPatternSize]. Those of a run that an earlier version stored may not be.
func (s *Spec) PatternsFit() bool {
	var p problems
	s.validatePatterns(&p)
	return len(p.list) == 0
}

// validatePatterns compiles nothing, since that is what a large pattern makes costly.
func (s *Spec) validatePatterns(p *problems) {
	total := 0
	measure := func(field, pattern, advice string) *syntax.Regexp {
		if total > MaxPatternSize {
			return nil
		}
		tree, err := syntax.Parse(pattern, syntax.Perl)
		if err != nil {
			p.add(field, "is not a regular expression: %v%s", err, advice)
			return nil
		}
		total += compiledSize(tree)
		if total > MaxPatternSize {
			p.add(field, "brings the spec's patterns to %d instructions when compiled, over the limit of %d; use * or + in place of large counts such as {1000}", total, MaxPatternSize)
		}
		return tree
	}
	if s.MetricsPattern != "" {
		tree := measure("metrics_pattern", s.MetricsPattern, "")
		if tree != nil && !slices.ContainsFunc(tree.CapNames(), func(name string) bool { return name != "" && name != "step" }) {
			p.add("metrics_pattern", `names no series; give each a group, as in 'it (?P<step>\d+) nll (?P<loss>\S+)'`)
		}
	}
	for i, e := range s.Expect[:min(len(s.Expect), maxExpectations)] {
		if e.Log != nil {
			measure(fmt.Sprintf("expect[%d].log", i), e.Log.Pattern(), "; put a backslash before each of ()[]{}*+?")
		}
	}
}

// compiledSize is at least the number of instructions that a pattern compiles to, less the two that every program has.
func compiledSize(re *syntax.Regexp) int {
	inner := 0
	for _, sub := range re.Sub {
		inner += compiledSize(sub)
	}
	switch re.Op {
	case syntax.OpLiteral:
		return len(re.Rune)
	case syntax.OpConcat:
		return max(inner, 1)
	case syntax.OpAlternate:
		return inner + len(re.Sub)
	case syntax.OpCapture, syntax.OpStar:
		return inner + 2
	case syntax.OpRepeat:
		copies := max(re.Min, re.Max, 1)
		return copies*inner + copies - re.Min + 1
	default:
		return inner + 1
	}
}
