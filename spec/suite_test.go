package spec

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

// suiteOf makes a suite of commands, each with the given keys on one line. So the n-th starts on line 2n - 1.
func suiteOf(keys ...string) (*Suite, error) {
	var docs []string
	for _, k := range keys {
		docs = append(docs, "{kind: command, command: x, "+k+"}\n")
	}
	parsed, err := ParseAll([]byte(strings.Join(docs, "---\n")))
	if err != nil {
		return nil, err
	}
	return NewSuite(parsed)
}

func matrixOf(t *testing.T, keys string) *Spec {
	t.Helper()
	suite, err := suiteOf(keys)
	if err != nil {
		t.Fatal(err)
	}
	return &suite.Stages[0].Spec
}

// gridOf is a matrix of some names, each with the values from 0 up to a count.
func gridOf(names, count int) string {
	values := make([]string, count)
	for i := range values {
		values[i] = fmt.Sprint(i)
	}
	var entries []string
	for i := range names {
		entries = append(entries, fmt.Sprintf("V%d: [%s]", i, strings.Join(values, ", ")))
	}
	return "matrix: {" + strings.Join(entries, ", ") + "}"
}

func TestMatrixValuesReachTheEnvironmentAsTyped(t *testing.T) {
	values := []string{"0.10", "1e-4", "007", "9223372036854775809", "true", "yes", "null", "0x1F", "1_000"}
	s := matrixOf(t, "matrix: {V: ["+strings.Join(values, ", ")+"]}")
	list, _ := json.Marshal([]*Spec{s})
	sent, err := ParseAll(list)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range values {
		if run, _ := sent[0].Spec.Combination(i); run.Env["V"] != want {
			t.Errorf("got %q, want %q", run.Env["V"], want)
		}
	}

	numbers, err := Parse([]byte(`{"kind": "command", "command": "x", "matrix": {"V": [0.10, 9223372036854775809]}}`))
	if err != nil || !reflect.DeepEqual(numbers.Spec.Matrix["V"], []string{"0.10", "9223372036854775809"}) {
		t.Errorf("JSON's numbers are read as %+v, %v", numbers, err)
	}
}

func TestCombinationsGoByNameWithTheLastChangingFastest(t *testing.T) {
	s := matrixOf(t, "name: t, env: {E: e}, matrix: {SEED: [2, 1], LR: [a, b]}, max_parallel: 2")
	for i, want := range []string{"t LR=a SEED=2", "t LR=a SEED=1", "t LR=b SEED=2", "t LR=b SEED=1"} {
		if run, _ := s.Combination(i); run.Name != want {
			t.Errorf("run %d is %q, want %q", i, run.Name, want)
		}
	}
	run, _ := s.Combination(3)
	if want := map[string]string{"E": "e", "LR": "b", "SEED": "1"}; !reflect.DeepEqual(run.Env, want) {
		t.Errorf("got the env %v, want %v", run.Env, want)
	}
	encoded, _ := json.Marshal(run)
	if alone, err := Parse(encoded); err != nil || IsGroup([]*Document{alone}) {
		t.Errorf("%s cannot be submitted as one run: %v", encoded, err)
	}
}

func TestTheRunsOfAMatrixHaveDistinctNamesThatAreValid(t *testing.T) {
	long := strings.Repeat("é", 300)
	s := matrixOf(t, `matrix: {A: [a, "a B=b", "a\nb", "a  b", `+long+`1, `+long+`2], B: [c, "b B=c"]}`)
	seen := map[string]bool{}
	for i := range s.Runs() {
		run, _ := s.Combination(i)
		if seen[run.Name] || utf8.RuneCountInString(run.Name) > maxNameRunes || strings.Contains(run.Name, "\n") {
			t.Errorf("run %d has the name %q", i, run.Name)
		}
		seen[run.Name] = true
	}
}

func TestABadSuiteIsRefusedWithItsLine(t *testing.T) {
	for _, c := range []struct {
		keys []string
		want string
	}{
		{[]string{"matrix: {}"}, "matrix is empty"},
		{[]string{"matrix: {A: []}"}, "matrix.A has no values"},
		{[]string{"matrix: {A: 1}"}, "must be a list"},
		{[]string{"matrix: {A: [[1]]}"}, "must be a single value"},
		{[]string{"matrix: {A: [1, 1]}"}, `matrix.A[1] repeats "1"`},
		{[]string{"matrix: {learning-rate: [1]}"}, "is not a variable's name"},
		{[]string{"matrix: {RANK: [1]}"}, "that Ringside sets"},
		{[]string{"matrix: {NODE_RANK: [0, 1]}"}, "that Ringside sets"},
		{[]string{"matrix: {CUDA_VISIBLE_DEVICES: [0, 1]}"}, "that Ringside sets"},
		{[]string{"matrix: {RINGSIDE_ATTEMPT: [1, 2]}"}, "that Ringside sets"},
		{[]string{"matrix: {A: [1]}, env: {A: 2}"}, "is also in env"},
		{[]string{"matrix: {A: [1]}, secrets: [A]"}, "is also in secrets"},
		{[]string{"matrix: {A: [a, " + strings.Repeat("b", maxWordBytes) + "]}"}, "matrix.A has 131073 bytes"},
		{[]string{"max_parallel: 2"}, "this spec has none"},
		{[]string{gridOf(1, MaxGroupRuns+1)}, "makes 10001 runs, over the limit of 10000"},
		{[]string{gridOf(30, 10)}, "more than 10^15 runs"},
		{[]string{gridOf(64, 2)}, "more than 10^15 runs"},
		{[]string{gridOf(4, 10), "name: b"}, "10001 runs, over the limit of 10000"},
		{[]string{gridOf(4, 10) + ", env: {A: " + strings.Repeat("a", 4<<10) + "}"}, "over the limit of 32MiB"},
		{[]string{"name: prepare", "after: [prepar]"}, `did you mean "prepare"?`},
		{[]string{"name: a", "after: [0]"}, "is neither the name"},
		{[]string{"name: a", "name: a", "after: [a]"}, "is the name of 2 specs"},
		{[]string{"name: a, after: [a]"}, "cycle, in which no run could start: a after a"},
	} {
		_, err := suiteOf(c.keys...)
		line := fmt.Sprintf("line %d,", 2*len(c.keys)-1)
		if err == nil || !strings.HasPrefix(err.Error(), line) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.80q: got %v, want %s and %q", c.keys, err, line, c.want)
		}
	}
}

func TestACycleIsNamedWithoutTheSpecsThatOnlyWaitForIt(t *testing.T) {
	_, err := suiteOf("name: a, after: [c]", "name: b", "name: c, after: [b, d]", "name: d, after: [c]")
	if want := "line 5, column 49: after[1] makes a cycle, in which no run could start: c after d after c"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestANameInTheFileGoesBeforeARunsID(t *testing.T) {
	suite, err := suiteOf("after: [7, 8]", "name: 7")
	if err != nil {
		t.Fatal(err)
	}
	want := []Dependency{{Field: "after[0]", Stage: 1}, {Field: "after[1]", Run: 8}}
	if got := suite.Stages[0].After; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
