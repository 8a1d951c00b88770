package spec

import (
	"fmt"
	"math/rand/v2"
	"regexp/syntax"
	"runtime"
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
	return map[string]struct{ text, want string }{
		"aliases":  {head + "env:\n  V: &v " + strings.Repeat(long, 5) + "\n" + numbered("  V%d: *v\n", 4000), "past the limit of 2MiB"},
		"merges":   {head + merges + "env: *a14", "past the limit of 2MiB"},
		"escapes":  {head + "env:\n  V: &v '" + strings.Repeat("<", 100_000) + "'\n" + numbered("  V%d: *v\n", 4), "over the limit of 2MiB"},
		"patterns": {head + "expect:\n" + strings.Repeat("- log: {match: '(?:"+strings.Repeat("a?", 200)+"){1000}'}\n", 25), "over the limit of 20000"},
		"metrics":  {head + "metrics_pattern: '(?P<x>" + strings.Repeat("a{1000}", 21) + ")'", "over the limit of 20000"},
		"word":     {"kind: command\ncommand: " + long + long, "128 KiB"},
		"copies":   {head + "ranks_per_node: 1024\nenv: {A: &v " + long + ", B: *v}", "over the limit of 128MiB"},
		"nodes":    {head + "nodes: 2000\nranks_per_node: 8\nenv: {A: " + long + "}", "over the limit of 1GiB"},
		"when":     {head + "expect: [{log: {match: x}, when: {rack: " + long + "}}]", "use at most 2000"},
		"keep":     {head + "keep: [" + numbered("f%d,", 101) + "]", "use at most 100"},
		"suite":    {strings.Repeat(head+"---\n", 1001), "over the limit of 1000"},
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
		return []string{"a", "bc", `\d`, ".", "^", "[x-z]", ""}[rng.IntN(7)]
	}
	a, b := randomPattern(rng, depth-1), randomPattern(rng, rng.IntN(depth))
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
