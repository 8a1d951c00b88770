package diagnosis

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ringside/spec"
)

func TestSlowNodesAreFoundInFourRoundsAmidNoise(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, nodes := range []int{4, 5, 6, 7, 8, 16, 21, 64, 255, 2048} {
		var bad, found, good, blamed, rounds int
		for trial := range max(4000/nodes, 8) {
			count := 1 + random.IntN(max(nodes/10, 1))
			speeds := slices.Repeat([]float64{1}, nodes)
			if trial%2 == 0 {
				count = max(nodes/10, 1)
			}
			for i, node := range random.Perm(nodes)[:count] {
				speeds[node] = 0.7
				if (trial+i)%4 == 3 { // most are as hard to see as they may be
					speeds[node] *= 1 - random.Float64()
				}
			}
			d := simulation{nodes: nodes, pair: func(_ Test, _ int, p Pair) Measurement {
				return Measurement{BusBW: min(speeds[p[0]], speeds[p[1]]) * (1 + 0.05*random.NormFloat64())}
			}}.diagnose(t)
			bad += count
			good += nodes - count
			rounds = max(rounds, d.Rounds)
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
		if d := (simulation{nodes: nodes, Options: Options{Thorough: true}}).diagnose(t); len(d.Pairs) != nodes*(nodes-1)/2 || d.Rounds != nodes-1+nodes%2 {
			t.Errorf("%d nodes: %d pairs in %d rounds", nodes, len(d.Pairs), d.Rounds)
		}
	}
}

var (
	dead  = Measurement{Fault: Fault{Verdict: spec.VerdictDead}}
	wrong = Measurement{Fault: Fault{Verdict: spec.VerdictWrong}}
	slow  = Measurement{BusBW: 0.5}
)

type measurer = func(Test, int, Pair) Measurement

// where injects a fault into the pairs that include all of the ends.
func where(bad Measurement, ends ...int) measurer {
	return func(_ Test, _ int, p Pair) Measurement {
		if slices.ContainsFunc(ends, func(end int) bool { return !slices.Contains(p[:], end) }) {
			return Measurement{BusBW: 1}
		}
		return bad
	}
}

// only keeps a fault to one test and rail.
func only(spoilt Test, spoiltRail int, measure measurer) measurer {
	return func(test Test, rail int, p Pair) Measurement {
		if test == spoilt && rail == spoiltRail {
			return measure(test, rail, p)
		}
		return Measurement{BusBW: 1}
	}
}

// outcome has the cause, node 1's verdict, and the suspects.
func outcome(d spec.Diagnosis) string {
	code := ""
	suspects, cause := Blame(&d)
	if cause != nil {
		code = cause.Code
	}
	return fmt.Sprintf("%s %s %v", code, d.Nodes[min(1, len(d.Nodes)-1)].Verdict, suspects)
}

func TestEachFaultGetsItsOwnVerdict(t *testing.T) {
	second := func(c Computation) func(Test, int, int, *Report) {
		return func(_ Test, node, _ int, r *Report) {
			if node == 1 {
				r.Computation = c
			}
		}
	}
	calls := 0
	once := func(Test, int, Pair) Measurement {
		calls++
		if calls == 1 {
			return slow
		}
		return Measurement{BusBW: 1}
	}
	thorough := Options{Thorough: true}
	for name, test := range map[string]struct {
		simulation
		want string
	}{
		"one node":        {simulation{nodes: 1}, " passed {[] []}"},
		"passing noise":   {simulation{nodes: 6, pair: once}, " passed {[] []}"},
		"crowded node":    {simulation{nodes: 6, pair: where(Measurement{BusBW: 0.5, Uncrowded: 1}, 1)}, " passed {[] []}"},
		"dead node":       {simulation{nodes: 6, pair: where(dead, 1)}, "bad-node dead {[1] []}"},
		"slow of three":   {simulation{nodes: 3, pair: where(slow, 1)}, "bad-node slow {[1] []}"},
		"garbled traffic": {simulation{nodes: 5, pair: where(wrong, 1)}, "bad-node wrong {[1] []}"},
		"cut link":        {simulation{nodes: 6, Options: thorough, pair: where(dead, 1, 4)}, "bad-link passed {[] [[1 4]]}"},
		"slow link":       {simulation{nodes: 7, Options: thorough, pair: where(slow, 1, 2)}, "bad-link passed {[] [[1 2]]}"},
		"two nodes":       {simulation{nodes: 2, pair: where(dead, 1)}, "undecided undecided {[] []}"},
		"all dead":        {simulation{nodes: 6, pair: where(dead)}, "undecided undecided {[] []}"},
		"wrong device":    {simulation{nodes: 3, report: second(Computation{Model: "model", GFLOPS: 100, Digest: 1})}, "bad-node wrong {[1] []}"},
		"no majority":     {simulation{nodes: 2, report: second(Computation{Model: "model", GFLOPS: 100, Digest: 1})}, "undecided undecided {[] []}"},
		"slow device":     {simulation{nodes: 4, report: second(Computation{Model: "model", GFLOPS: 60, Digest: 7})}, "bad-node slow {[1] []}"},
		"silent device":   {simulation{nodes: 4, pair: where(dead, 1), report: second(Computation{Fault: dead.Fault})}, "bad-node dead {[1] []}"},
		"older model":     {simulation{nodes: 6, pair: where(slow, 1), report: second(Computation{Model: "old", GFLOPS: 10, Digest: 1})}, " passed {[] []}"},
	} {
		if got := outcome(test.diagnose(t)); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestEachFaultOfAGPUNodeIsNamed(t *testing.T) {
	// third changes what GPU 2 of node 1 reports in one test.
	third := func(spoilt Test, change func(*Report)) simulation {
		return simulation{nodes: 4, report: func(test Test, node, rank int, r *Report) {
			if test == spoilt && node == 1 && rank == 2 {
				change(r)
			}
		}}
	}
	peers := func(nodes int, speed func(node, from, to int) float64) simulation {
		return simulation{nodes: nodes, report: func(test Test, node, rank int, r *Report) {
			for ends := 0; test == TestCopies && rank == 0 && ends < 16; ends++ {
				if from, to := ends/4, ends%4; from != to {
					r.Copies = append(r.Copies, Copy{From: from, To: to, GBps: speed(node, from, to), Route: "NVLink"})
				}
			}
		}}
	}
	halvedIf := func(condition bool) float64 { return map[bool]float64{true: 150, false: 300}[condition] }
	rails := func(change func(*Node)) simulation {
		return simulation{nodes: 4, description: func(node int, description *Node) {
			if node == 1 {
				change(description)
			}
		}}
	}
	sharing := func(_ Test, _, _ int, r *Report) {
		if r.GPU != nil {
			r.GPU.NVLinkDomain = "rack"
		}
	}
	every := func(change func(node int, description *Node)) simulation {
		return simulation{nodes: 4, description: change}
	}
	overSockets := func(test Test, _, rank int, r *Report) {
		if test == TestRails && rank == 2 {
			r.Network = spec.NetworkSocket
		}
	}
	intercepted := peers(4, func(int, int, int) float64 { return 300 })
	copies := intercepted.report
	intercepted.report = func(test Test, node, rank int, r *Report) {
		copies(test, node, rank, r)
		for i, c := range r.Copies {
			r.Copies[i].Damaged = node == 1 && !c.withHost()
		}
	}
	const healthy, blamed = " passed {[] []}", "bad-node slow {[1] []}"
	for name, test := range map[string]struct {
		simulation
		want, says string
	}{
		"narrow link":   {third(TestDevices, func(r *Report) { r.GPU.PCIeWidth = 8 }), blamed, "GPU 2: its PCIe link is x8"},
		"NVLinks down":  {third(TestDevices, func(r *Report) { r.GPU.NVLinksUp = 16 }), blamed, "GPU 2: 16 NVLinks are up"},
		"no NVLink up":  {third(TestDevices, func(r *Report) { r.GPU.NVLinksUp = 0 }), blamed, "GPU 2: 0 NVLinks are up"},
		"no answer":     {third(TestDevices, func(r *Report) { r.GPU = &GPUReport{} }), healthy, ""},
		"sinking speed": {third(TestSoak, func(r *Report) { r.Soak.TFLOPS = 400 }), blamed, "GPU 2: it ended the soak at 400"},
		"too hot":       {third(TestSoak, func(r *Report) { r.Soak.Celsius = 89 }), blamed, "GPU 2: it reached 89 °C"},
		"only warm":     {third(TestSoak, func(r *Report) { r.Soak.Celsius = 86 }), healthy, "GPU 2: reached 86 °C, where 70"},
		"one throttle":  {third(TestSoak, func(r *Report) { r.Soak.Throttled = 1 }), healthy, "GPU 2: throttled"},
		"many replays":  {third(TestSoak, func(r *Report) { r.Soak.Errors = map[string]float64{spec.TelemetryGPUPCIeReplays: 101} }), blamed, "101 PCIe replays"},
		"few replays":   {third(TestSoak, func(r *Report) { r.Soak.Errors = map[string]float64{spec.TelemetryGPUPCIeReplays: 3} }), healthy, "3 PCIe replays"},
		"no library": {third(TestDevices, func(r *Report) { r.Computation.Fault = Fault{spec.VerdictUndecided, "no cuBLAS", &spec.Cause{}} }),
			"undecided undecided {[] []}", "GPU 2: no cuBLAS"},

		"slow to all peers":  {peers(4, func(node, from, to int) float64 { return halvedIf(node == 1 && (from == 2 || to == 2)) }), blamed, "GPU 2: a copy from GPU 3 to GPU 2"},
		"slow to one peer":   {peers(4, func(node, from, to int) float64 { return halvedIf(node == 1 && from == 0 && to == 2) }), blamed, "(a copy from GPU 0 to GPU 2"},
		"intercepted copies": {intercepted, "bad-node wrong {[1] []}", "(every copy between its GPUs"},
		"built that way":     {peers(4, func(_, from, to int) float64 { return halvedIf(from/2 != to/2) }), healthy, ""},

		"port down":            {rails(func(n *Node) { n.Rails[2].Active = false }), blamed, "port mlx5_2/1: it is down"},
		"adapter gone":         {rails(func(n *Node) { n.Rails = n.Rails[:3] }), blamed, "3 active ports, where similar nodes have 4"},
		"port's rate":          {rails(func(n *Node) { n.Rails[2].Gbps = 200 }), blamed, "port mlx5_2/1: it runs at 200 Gb/s"},
		"other names":          {rails(func(n *Node) { n.Rails[2].Name = "ibp12s0/1" }), healthy, ""},
		"one of two has fewer": {simulation{nodes: 2, description: func(node int, n *Node) { n.Rails = n.Rails[node:] }}, "undecided undecided {[] []}", "3 active ports"},
		"other GPUs": {rails(func(n *Node) {
			n.GPUs = []int{4, 5, 6, 7}
			n.Rails = n.Rails[:2]
		}), healthy, "not tested one by one"},
		"a port for storage": {every(func(_ int, n *Node) {
			n.Rails = append(n.Rails, Rail{Name: "mlx5_9/1", Rank: 3, Active: true, Gbps: 100})
		}), healthy, "Port mlx5_9/1 is slower"},
		"another instance": {rails(func(n *Node) {
			n.InstanceType = "small"
			n.Rails = n.Rails[:1]
		}), healthy, "not judged"},

		"dead rail":            {simulation{nodes: 4, pair: only(TestRails, 2, where(dead, 1))}, "bad-node dead {[1] []}", "port mlx5_2/1: with each of"},
		"slow rail of two":     {simulation{nodes: 2, pair: only(TestRails, 2, where(slow))}, "undecided undecided {[] []}", "port mlx5_2/1: slow with 0"},
		"a rail that is spare": {simulation{nodes: 4, pair: only(TestRails, 2, where(dead))}, healthy, "Port mlx5_2/1 carried nothing"},
		"a rail of sockets":    {simulation{nodes: 4, report: overSockets, pair: only(TestRails, 2, where(slow))}, healthy, "Port mlx5_2/1 is not one that NCCL can use"},
		"a spare rail and a dead node": {simulation{nodes: 6, pair: func(test Test, rail int, p Pair) Measurement {
			if rail == 2 {
				return dead
			}
			return where(dead, 1)(test, rail, p)
		}}, "bad-node dead {[1] []}", "Port mlx5_2/1 carried nothing"},
		"network under NVLink": {simulation{nodes: 4, report: sharing, pair: only(TestNetwork, -1, where(slow, 1))}, blamed, "(over all its ports, with each of"},
		"NVLink between nodes": {simulation{nodes: 4, report: sharing, pair: only(TestNVLink, -1, where(slow, 1))}, blamed, "over NVLink, with each of"},
	} {
		test.ranks = 4
		test.Options = Options{GPUs: true, Soak: true}
		d := test.diagnose(t)
		if got := outcome(d); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
		if said := fmt.Sprint(Describe(d.Nodes[1]), d.Nodes[1].Notes, d.Notes); !strings.Contains(said, test.says) {
			t.Errorf("%s: it says %q, and should say %q", name, said, test.says)
		}
	}
}

func TestASlowRackUplinkIsBlamedOnLinksAndNotOnItsNodes(t *testing.T) {
	d := simulation{nodes: 32, description: func(node int, description *Node) { description.Zone = fmt.Sprint(node / 4) }, pair: func(_ Test, _ int, p Pair) Measurement {
		if p[0] < 4 && p[1] >= 4 {
			return slow
		}
		return Measurement{BusBW: 1}
	}}.diagnose(t)
	if suspects, _ := Blame(&d); len(suspects.Nodes) > 0 || len(suspects.Links) != 4 {
		t.Errorf("it blames %v, and should blame one link of each node in the first rack", suspects)
	}
}

func TestALibraryThatNoNodeHasIsTheRunsCause(t *testing.T) {
	missing := &spec.Cause{Code: spec.CauseMissingLibrary}
	_, err := simulation{nodes: 3, Options: Options{GPUs: true}, report: func(_ Test, _, _ int, r *Report) {
		r.Computation.Fault = Fault{Verdict: spec.VerdictUndecided, Cause: missing}
	}}.conduct(t)
	if !errors.Is(err, missing) {
		t.Errorf("got %v", err)
	}
}
