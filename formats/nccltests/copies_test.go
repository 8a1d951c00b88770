package nccltests

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// output is the lines of one run of all_reduce_perf on some GPUs of a host, with three rows.
func output(host string, gpus int) []string {
	lines := []string{
		"# nccl-tests version 2.17.6 nccl-headers=22807 nccl-library=22807\n",
		"# Collective test starting: all_reduce_perf\n",
		"# nThread 1 nGpus 2 minBytes 1000 maxBytes 4000 step: 2(factor)\n",
		"# Using devices\n",
	}
	for rank := range gpus {
		lines = append(lines, fmt.Sprintf("#  Rank %2d Group  0 Pid 77 on %s device %[1]d [0000:1b:00] NVIDIA H100\n", rank, host))
	}
	lines = append(lines, "#     out-of-place      in-place\n", header)
	for _, size := range []string{" 1", " 2", " 4"} {
		lines = append(lines, size+row[2:])
	}
	return append(lines, "# Avg bus bandwidth    : 2.25\n", "# Collective test concluded: all_reduce_perf\n")
}

func behind(prefix string, lines []string) []string {
	labelled := make([]string, len(lines))
	for i, line := range lines {
		labelled[i] = prefix + line
	}
	return labelled
}

func inTurns(a, b []string) (lines []string) {
	for i := range a {
		lines = append(lines, a[i], b[i])
	}
	return lines
}

// describeCopies gives each sweep as its copies, ranks and rows.
func describeCopies(t *testing.T, lines []string) string {
	t.Helper()
	sweeps, _, err := Read(strings.NewReader(strings.Join(lines, "")))
	if err != nil {
		t.Fatal(err)
	}
	var described []string
	for _, s := range sweeps {
		described = append(described, fmt.Sprintf("%d/%s/%d", s.Copies, show(s.Ranks), len(s.Rows)))
	}
	return strings.Join(described, " ")
}

func TestCopiesAreToldFromRunsThatFollowEachOther(t *testing.T) {
	a, b := output("a", 2), output("b", 2)
	const upToFirstRow = 9
	for name, c := range map[string]struct {
		lines []string
		want  string
	}{
		"mixed line by line":       {inTurns(a, b), "2/2/6"},
		"one starts late":          {slices.Concat(a[:upToFirstRow], b, a[upToFirstRow:]), "2/2/6"},
		"mixed, and cut short":     {slices.Concat(a[:upToFirstRow-1], b[:upToFirstRow-1], inTurns(a[8:10], b[8:10])), "2/2/4"},
		"mixed twice":              {slices.Concat(inTurns(a, b), inTurns(a, b)), "2/2/6 2/2/6"},
		"a true sweep, then mixed": {slices.Concat(output("c", 4), inTurns(a, b)), "0/4/3 2/2/6"},
		"behind mpirun's labels":   {slices.Concat(behind("[1,0]<stdout>:", a), behind("[1,1]<stdout>:", b)), "2/2/3 2/2/3"},
		"behind srun's labels":     {inTurns(behind("0: ", a), behind("1: ", b)), "2/2/3 2/2/3"},
		"behind pdsh's labels":     {inTurns(behind("n1: ", a), behind("n2: ", b)), "2/2/3 2/2/3"},

		"one after the other":       {slices.Concat(a, b), "0/2/3 0/2/3"},
		"one pod after the other":   {slices.Concat(behind("[pod/a/x] ", a), behind("[pod/b/x] ", b)), "0/2/3 0/2/3"},
		"a new start after a crash": {slices.Concat(a[:upToFirstRow], b), "0/2/1 0/2/3"},
		"a crash before any row":    {slices.Concat(a[:upToFirstRow-1], b), "0/2/0 0/2/3"},
		"one output, twice":         {inTurns(behind("0: ", a), behind("1: ", a)), "0/2/3 0/2/3"},
	} {
		if got := describeCopies(t, c.lines); got != c.want {
			t.Errorf("%s: copies/ranks/rows are %q, want %q", name, got, c.want)
		}
	}
}

func TestCopiesAreFoundHoweverTheirLinesMix(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		copies := 2 + random.IntN(3)
		var lines []string
		var waiting [][]string
		for i := range copies {
			own := output(fmt.Sprint("host", i), 2)
			lines = append(lines, own[0]) // a launcher starts them all before any has a row
			waiting = append(waiting, own[1:])
		}
		for len(waiting) > 0 {
			i := random.IntN(len(waiting))
			lines = append(lines, waiting[i][0])
			waiting[i] = waiting[i][1:]
			waiting = slices.DeleteFunc(waiting, func(own []string) bool { return len(own) == 0 })
		}
		if got, want := describeCopies(t, lines), fmt.Sprintf("%d/2/%d", copies, 3*copies); got != want {
			t.Fatalf("seed %d: copies/ranks/rows are %q, want %q, in:\n%s", seed, got, want, strings.Join(lines, ""))
		}
	}
}
