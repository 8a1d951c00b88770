package diagnosis

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"ringside/spec"
)

// fleet is a simulated cluster, whose nodes are named by their numbers.
type fleet struct {
	nodes    int
	thorough bool
	pair     func(Pair) Measurement // default: 1 GB/s
	device   func(int) Computation  // default: all alike
}

func (f fleet) diagnose(t *testing.T) spec.Diagnosis {
	t.Helper()
	names := make([]string, f.nodes)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	q := New(names, f.thorough)
	for round, more := q.Next(); more; round, more = q.Next() {
		busy := make([]bool, f.nodes)
		for node := range f.nodes {
			c := Computation{GFLOPS: 100}
			if f.device != nil {
				c = f.device(node)
			}
			q.AddComputation(node, 0, c)
		}
		for _, p := range round.Pairs {
			if busy[p[0]] || busy[p[1]] || p[0] >= p[1] {
				t.Fatalf("the pairs %v overlap", round.Pairs)
			}
			trial := Measurement{BusBW: 1}
			if f.pair != nil {
				trial = f.pair(p)
			}
			busy[p[0]], busy[p[1]] = true, true
			q.AddTrial(Trial{p, trial})
		}
	}
	return q.Result()
}

func TestSlowNodesAreFoundInFourRoundsAmidNoise(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, nodes := range []int{4, 5, 6, 7, 8, 16, 21, 64, 255, 2048} {
		var bad, found, good, blamed, rounds int
		for trial := range max(4000/nodes, 8) {
			count, speeds := 1+random.IntN(max(nodes/10, 1)), slices.Repeat([]float64{1}, nodes)
			if trial%2 == 0 {
				count = max(nodes/10, 1)
			}
			for i, node := range random.Perm(nodes)[:count] {
				if speeds[node] = 0.7; (trial+i)%4 == 3 { // most are as hard to see as they may be
					speeds[node] *= 1 - random.Float64()
				}
			}
			d := fleet{nodes: nodes, pair: func(p Pair) Measurement {
				return Measurement{BusBW: min(speeds[p[0]], speeds[p[1]]) * (1 + 0.05*random.NormFloat64())}
			}}.diagnose(t)
			bad, good, rounds = bad+count, good+nodes-count, max(rounds, d.Rounds)
			for node, v := range d.Nodes {
				if v.Verdict == spec.VerdictSlow && speeds[node] < 1 {
					found++
				} else if v.Verdict != spec.VerdictPassed && speeds[node] == 1 {
					blamed++
				}
			}
		}
		t.Logf("%4d nodes: found %d of %d, blamed %d of %d, in at most %d rounds", nodes, found, bad, blamed, good, rounds)
		if 100*found < 99*bad || 1000*blamed >= good || rounds > 4 {
			t.Errorf("that falls short at %d nodes", nodes)
		}
	}
}

func TestThoroughMeasuresEveryPairOnce(t *testing.T) {
	for nodes := 3; nodes < 20; nodes++ {
		if d := (fleet{nodes: nodes, thorough: true}).diagnose(t); len(d.Pairs) != nodes*(nodes-1)/2 || d.Rounds != nodes-1+nodes%2 {
			t.Errorf("%d nodes: %d pairs in %d rounds", nodes, len(d.Pairs), d.Rounds)
		}
	}
}

func TestEachFaultGetsItsOwnVerdict(t *testing.T) {
	dead, wrong, slow := Measurement{Fault: Fault{Verdict: spec.VerdictDead}}, Measurement{Fault: Fault{Verdict: spec.VerdictWrong}}, Measurement{BusBW: 0.5}
	where := func(bad Measurement, ends ...int) func(Pair) Measurement {
		return func(p Pair) Measurement {
			if slices.Contains(p[:], ends[0]) && slices.Contains(p[:], ends[len(ends)-1]) {
				return bad
			}
			return Measurement{BusBW: 1}
		}
	}
	second := func(c Computation) func(int) Computation {
		return func(node int) Computation {
			if node == 1 {
				return c
			}
			return Computation{GFLOPS: 100}
		}
	}
	calls := 0
	once := func(Pair) Measurement {
		if calls++; calls == 1 {
			return slow
		}
		return Measurement{BusBW: 1}
	}
	for name, test := range map[string]struct {
		fleet
		want string // the cause, node 1's verdict, and the suspects
	}{
		"one node":        {fleet{nodes: 1}, " passed {[] []}"},
		"passing noise":   {fleet{nodes: 6, pair: once}, " passed {[] []}"},
		"crowded node":    {fleet{nodes: 6, pair: where(Measurement{BusBW: 0.5, Uncrowded: 1}, 1)}, " passed {[] []}"},
		"dead node":       {fleet{nodes: 6, pair: where(dead, 1)}, "bad-node dead {[1] []}"},
		"slow of three":   {fleet{nodes: 3, pair: where(slow, 1)}, "bad-node slow {[1] []}"},
		"garbled traffic": {fleet{nodes: 5, pair: where(wrong, 1)}, "bad-node wrong {[1] []}"},
		"cut link":        {fleet{nodes: 6, thorough: true, pair: where(dead, 1, 4)}, "bad-link passed {[] [[1 4]]}"},
		"slow link":       {fleet{nodes: 7, thorough: true, pair: where(slow, 1, 2)}, "bad-link passed {[] [[1 2]]}"},
		"two nodes":       {fleet{nodes: 2, pair: where(dead, 1)}, "undecided undecided {[] []}"},
		"all dead":        {fleet{nodes: 6, pair: func(Pair) Measurement { return dead }}, "undecided undecided {[] []}"},
		"wrong device":    {fleet{nodes: 3, device: second(Computation{GFLOPS: 100, Digest: 1})}, "bad-node wrong {[1] []}"},
		"no majority":     {fleet{nodes: 2, device: second(Computation{GFLOPS: 100, Digest: 1})}, "undecided undecided {[] []}"},
		"slow device":     {fleet{nodes: 4, device: second(Computation{GFLOPS: 60})}, "bad-node slow {[1] []}"},
		"silent device":   {fleet{nodes: 4, pair: where(dead, 1), device: second(Computation{Fault: dead.Fault})}, "bad-node dead {[1] []}"},
		"older model":     {fleet{nodes: 6, pair: where(slow, 1), device: second(Computation{Model: "old", GFLOPS: 10, Digest: 1})}, " passed {[] []}"},
	} {
		d, code := test.diagnose(t), ""
		suspects, cause := Blame(&d)
		if cause != nil {
			code = cause.Code
		}
		if got := fmt.Sprintf("%s %s %v", code, d.Nodes[min(1, test.nodes-1)].Verdict, suspects); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
