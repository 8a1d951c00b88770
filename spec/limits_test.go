package spec

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"regexp/syntax"
	"runtime"
	"sort"
	"strings"
	"testing"
)

func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// oversized has specs that are each past one limit, and what the refusal says.
func oversized() map[string]struct{ text, want string } {
	const head = "kind: command\ncommand: x\n"
	long := strings.Repeat("x", 100_000)
	merges := "a0: &a0 {k: v}\n"
	for i := 1; i < 15; i++ {
		merges += fmt.Sprintf("a%d: &a%[1]d {<<: [%s]}\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	specs := map[string]struct{ text, want string }{
		"aliases":  {head + "env:\n  V: &v " + strings.Repeat(long, 5) + "\n" + numbered("  V%d: *v\n", 4000), "past the limit of 2MiB"},
		"merges":   {head + merges + "env: *a14", "past the limit of 2MiB"},
		"escapes":  {head + "env:\n  V: &v '" + strings.Repeat("<", 100_000) + "'\n" + numbered("  V%d: *v\n", 4), "over the limit of 2MiB"},
		"patterns": {head + "expect:\n" + strings.Repeat("- log: {match: '(?:"+strings.Repeat("a?", 200)+"){1000}'}\n", 25), "over the limit of 20000"},
		"metrics":  {head + "metrics_pattern: '(?P<x>" + strings.Repeat("a{1000}", 21) + ")'", "over the limit of 20000"},
		"extra":    {head + "extra_metrics_pattern: '(?P<x>" + strings.Repeat("a{1000}", 21) + ")'", "over the limit of 20000"},
		"both":     {head + "metrics_pattern: '(?P<x>a)'\nextra_metrics_pattern: '(?P<y>b)'", "give only one"},
		"word":     {"kind: command\ncommand: " + long + long, "128 KiB"},
		"copies":   {head + "ranks_per_node: 1024\nenv: {A: &v " + long + ", B: *v}", "over the limit of 128MiB"},
		"nodes":    {head + "nodes: 2000\nranks_per_node: 8\nenv: {A: " + long + "}", "over the limit of 1GiB"},
		"when":     {head + "expect: [{log: {match: x}, when: {rack: " + long + "}}]", "use at most 2000"},
		"keep":     {head + "keep: [" + numbered("f%d,", 101) + "]", "use at most 100"},
		"suite":    {strings.Repeat(head+"---\n", 1001), "over the limit of 1000"},
	}
	for name, pattern := range costlyPatterns() {
		specs[name] = struct{ text, want string }{expecting(pattern(100), maxExpectations), "over the limit of 20000"}
	}
	return specs
}

func expecting(pattern string, copies int) string {
	return "kind: command\ncommand: x\nexpect:\n" + strings.Repeat("- log: {match: '"+pattern+"'}\n", copies)
}

// costlyPatterns are short, and cost much to parse or to hold. Each grows with n, from 1 to 100.
func costlyPatterns() map[string]func(n int) string {
	times := strings.Repeat
	optional := func(count int) string {
		var text strings.Builder
		for i := range count {
			fmt.Fprintf(&text, "%c?", 0x100+2*i)
		}
		return text.String()
	}
	return map[string]func(int) string{
		"folded ranges":           func(n int) string { return "(?i)" + times("[B-\U0001E942]", n) },
		"folded escapes":          func(n int) string { return "(?s-m:(?Ui:[" + times(`B-\x{1E942}`, min(n, 80)) + "]))" },
		"folded alphabets":        func(n int) string { return "(?i)[" + times("B-\u052f", 2*n) + "]" },
		"folded octal":            func(n int) string { return "(?i)[" + times(`B-\777`, n) + "]" },
		"folded Perl classes":     func(n int) string { return "(?i)x[" + times(`\w`, 4*n) + "]" },
		"folded Unicode classes":  func(n int) string { return "(?i)x[" + times(`\p{Lu}`, n) + "]" },
		"Unicode classes":         func(n int) string { return times(`\pL`, 2*n-1) },
		"copies of a class":       func(n int) string { return fmt.Sprintf(`^\pL{%d}$`, 9*n) },
		"assertions on a class":   func(n int) string { return fmt.Sprintf(`^(?:\b){%d}\pL$`, 9*n) },
		"copies of a small class": func(n int) string { return fmt.Sprintf(`^[acegikmoqsuwy02]{%d}$`, 9*n) },
		"choices":                 func(n int) string { return "^" + optional(3*n) + "$" },
		"choices before a class":  func(n int) string { return "^" + optional(n*9/10) + `\p{Mn}$` },
		"groups":                  func(n int) string { return times("()", n/2) + "(?:a?){45}" },
	}
}

// largestAccepted has specs with as many copies of each costly pattern as are accepted, at several sizes.
func largestAccepted() map[string]*Spec {
	specs := map[string]*Spec{}
	for name, pattern := range costlyPatterns() {
		for _, n := range []int{1, 10, 100} {
			s := &Spec{}
			for range maxExpectations {
				s.Expect = append(s.Expect, Expectation{Log: &LogExpectation{Match: pattern(n)}})
			}
			all := s.Expect
			s.Expect = all[:sort.Search(len(all), func(last int) bool { return !(&Spec{Expect: all[:last+1]}).PatternsFit() })]
			if len(s.Expect) > 0 {
				specs[fmt.Sprint(name, "/", n)] = s
			}
		}
	}
	return specs
}

// heldBytes is the memory that a spec's patterns keep once compiled.
func heldBytes(s *Spec) int {
	var before, after runtime.MemStats
	var compiled []*regexp.Regexp
	runtime.GC()
	runtime.ReadMemStats(&before)
	for _, e := range s.Expect {
		compiled = append(compiled, regexp.MustCompile(e.Log.Pattern()))
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	runtime.KeepAlive(compiled)
	return int(after.HeapAlloc) - int(before.HeapAlloc)
}

func TestAcceptedPatternsHoldLittleMemory(t *testing.T) {
	specs := largestAccepted()
	for name := range costlyPatterns() {
		if specs[name+"/1"] == nil {
			t.Errorf("%s: even the smallest was refused", name)
		}
	}
	for name, s := range specs {
		if held := heldBytes(s); held > 8e6 {
			t.Errorf("%s: %d patterns hold %d MB, want at most 8", name, len(s.Expect), held/1e6)
		}
	}
}

func TestOrdinaryPatternsAreAccepted(t *testing.T) {
	for _, pattern := range []string{
		`loss=\d+`, `\w{1,40}`, `\pL+`, `(?i)error.*`, `^\pL{1,40}$`, `(?i)[a-z0-9-]+ [а-я]+ [\x{4e00}-\x{9fa5}]+`, `[\x{80}-\x{10FFFF}]`,
		`^step (\d+) \| loss (\S+) \| lr (\S+) \| \pL+$`, "(?i)^(?:" + numbered("%dth error|", 50) + "nan)",
	} {
		if _, err := Parse([]byte(expecting(pattern, 2))); err != nil {
			t.Errorf("%s: %v", pattern, err)
		}
	}
}

func TestPatternsThatDoNotParseCountTowardsTheLimit(t *testing.T) {
	_, err := Parse([]byte(expecting("(?i)[B-\U0001E942](", 10)))
	if err == nil || !strings.Contains(err.Error(), "over the limit of 20000") {
		t.Errorf("got %.300v, want the limit's name", err)
	}
}

func BenchmarkLargestAcceptedPatterns(b *testing.B) {
	for name, s := range largestAccepted() {
		b.Run(name+"/parse", func(b *testing.B) {
			for b.Loop() {
				s.PatternsFit()
			}
		})
		b.Run(name+"/compile", func(b *testing.B) {
			for b.Loop() {
				for _, e := range s.Expect {
					regexp.MustCompile(e.Log.Pattern())
				}
			}
			b.ReportMetric(float64(heldBytes(s))/1e6, "MB-held")
		})
	}
}

func TestASpecPastALimitIsRefusedByNameWithLittleWork(t *testing.T) {
	for name, c := range oversized() {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := ParseAll([]byte(c.text))
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %.300v, want %q", name, err, c.want)
		}
		if spent := after.TotalAlloc - before.TotalAlloc; spent > 200e6 {
			t.Errorf("%s: refusing it allocated %d MB", name, spent/1e6)
		}
	}
}

func BenchmarkRefusal(b *testing.B) {
	for name, c := range oversized() {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := ParseAll([]byte(c.text)); err == nil {
					b.Fatal("it was accepted")
				}
			}
		})
	}
}

func randomPattern(rng *rand.Rand, depth int) string {
	if depth == 0 {
		return []string{"a", "bc", `\d`, ".", "^", "[x-z]", "", `\pL`, `(?i:[k-я])`, `\b`}[rng.IntN(10)]
	}
	a := randomPattern(rng, depth-1)
	b := randomPattern(rng, rng.IntN(depth))
	low := rng.IntN(4)
	forms := []string{a + b, a + "|" + b, "(" + a + ")", "(?:" + a + ")*", "(?:" + a + ")+?", "(?:" + a + ")?",
		fmt.Sprintf("(?:%s){%d}", a, low), fmt.Sprintf("(?:%s){%d,}", a, low), fmt.Sprintf("(?:%s){%d,%d}", a, low, low+rng.IntN(3))}
	return forms[rng.IntN(len(forms))]
}

func TestAPatternNeverCompilesToMoreThanItsEstimate(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for range 3000 {
		pattern := randomPattern(rng, 4)
		tree, err := syntax.Parse(pattern, syntax.Perl)
		if err != nil {
			t.Fatal(err)
		}
		estimate := compiledSize(tree)
		program, err := syntax.Compile(tree.Simplify())
		if err != nil {
			t.Fatal(err)
		}
		if size := len(program.Inst) - 2; size > estimate {
			t.Fatalf("%s compiles to %d instructions, and the estimate is %d", pattern, size, estimate)
		}
	}
}

func TestASuitesPatternsAreBoundedTogether(t *testing.T) {
	const one = "kind: command\ncommand: [true]\nexpect: [log: {match: '(?:abcdefghijklmnopqrs){1000}'}]\n---\n"
	if _, err := ParseAll([]byte(strings.Repeat(one, 10))); err != nil {
		t.Fatal(err)
	}
	if _, err := ParseAll([]byte(strings.Repeat(one, 11))); err == nil || !strings.Contains(err.Error(), "200000 instructions in all") {
		t.Errorf("eleven specs near the limit give %v, want the suite's limit", err)
	}
}
