package verdict

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"ringside/spec"
)

// sweepOn has a process on each node, with some GPUs.
func sweepOn(gpus int, nodes ...string) spec.Sweep {
	sweep := sweepOf(gpus*len(nodes), map[int64]float64{1024: 300})
	for _, node := range nodes {
		for range gpus {
			sweep.Devices = append(sweep.Devices, spec.SweepDevice{Rank: len(sweep.Devices), Node: node, PID: 7})
		}
	}
	return sweep
}

func changed(sweep spec.Sweep, change func(*spec.Sweep)) spec.Sweep {
	change(&sweep)
	return sweep
}

func TestBandwidthChecksNeedASweepOfTheWholeRun(t *testing.T) {
	type printed = [][]spec.Sweep
	split := changed(sweepOn(8, "a", "b"), func(s *spec.Sweep) { s.Ranks = new(2) })
	oneHostName := changed(sweepOn(1, "a", "a"), func(s *spec.Sweep) { s.Devices[1].PID++ })
	unlisted := changed(sweepOn(1), func(s *spec.Sweep) { s.Ranks = nil })
	gather := changed(sweepOn(8, "a"), func(s *spec.Sweep) { s.Collective = new("gather") })
	otherSize := changed(sweepOn(8, "a", "b"), func(s *spec.Sweep) { s.Rows[0].Size = 8 })
	hccl := changed(unlisted, func(s *spec.Sweep) {
		s.Transport = new(spec.TransportHCCL)
		s.Rows = []spec.SweepRow{{Size: 1024, OutOfPlace: &spec.Measurement{AlgBW: 41.5, BusBW: spec.Float(math.NaN())}}}
	})
	for name, c := range map[string]struct {
		run              Layout
		sweeps           printed
		failure, warning string
	}{
		"all ranks":             {run: Layout{2, 16}, sweeps: printed{{sweepOn(8, "a", "b")}}},
		"-g 8 in one slot":      {run: Layout{1, 1}, sweeps: printed{{sweepOn(8, "a")}}},
		"-g 8 under MPI":        {run: Layout{2, 2}, sweeps: printed{{sweepOn(8, "a", "b")}}},
		"NCCL_TESTS_SPLIT":      {run: Layout{2, 16}, sweeps: printed{{split}}},
		"one host name":         {run: Layout{2, 2}, sweeps: printed{{oneHostName}}},
		"no list of devices":    {run: Layout{2, 16}, sweeps: printed{{unlisted}}},
		"each node, then both":  {run: Layout{2, 16}, sweeps: printed{{sweepOn(8, "a"), sweepOn(8, "b"), sweepOn(8, "a", "b")}}},
		"one node of two":       {Layout{2, 16}, printed{{sweepOn(8, "a")}}, "is from a sweep of 8 ranks, and the run has 16 ranks on 2 nodes", ""},
		"-g 8 on one of two":    {Layout{2, 2}, printed{{sweepOn(8, "a")}}, "8 ranks on at most 1 node, and the run has 2 ranks on 2 nodes", ""},
		"one collective is not": {Layout{2, 16}, printed{{sweepOn(8, "a", "b"), gather}}, "for gather is from a sweep of 8 ranks", ""},
		"one size is not":       {Layout{2, 16}, printed{{otherSize, sweepOn(8, "a")}}, "is from a sweep of 8 ranks", ""},
		"hccl_test":             {Layout{1, 8}, printed{{hccl}}, "only an algorithm bandwidth of 41.5 GB/s", ""},
		"a copy in each process": {Layout{2, 16}, printed{{sweepOn(8, "a")}, {sweepOn(8, "b")}},
			"one of 2 separate copies of 8 ranks, and the run has 16 ranks on 2 nodes", "2 separate copies of 8 ranks, on a, b"},
		"copies under one mpirun":  {Layout{2, 2}, printed{{sweepOn(8, "a"), sweepOn(8, "b")}}, "2 separate copies", "on a, b"},
		"copies that list nothing": {Layout{2, 16}, printed{{unlisted}, {unlisted}}, "2 separate copies", "2 separate copies"},
	} {
		sweeps := PrintedSweeps(c.sweeps, 0, c.run)
		results := &Results{Layout: c.run, Sweeps: sweeps, Earlier: map[int][]spec.Sweep{}}
		for i := range sweeps {
			results.Earlier[i] = []spec.Sweep{sweepOn(8, "a", "b")}
		}
		expect := []spec.Expectation{{BusBW: &spec.BusBWExpectation{Size: 1024, Min: 40}}, {Baseline: &spec.BaselineExpectation{Size: 1024}}}
		for _, check := range Judge(expect, results) {
			if check.Passed != (c.failure == "") || !strings.Contains(check.Detail, c.failure) {
				t.Errorf("%s: got %+v, want the failure %q", name, check, c.failure)
			}
		}
		warning := SeparateCopies(sweeps)
		if (warning == nil) != (c.warning == "") || !strings.Contains(fmt.Sprint(warning), c.warning) {
			t.Errorf("%s: got the warning %v, want %q", name, warning, c.warning)
		}
	}
}

func TestCopiesAreNoBaseline(t *testing.T) {
	whole := sweepOn(2, "a", "b")
	copies := changed(whole, func(s *spec.Sweep) { s.Copies = 2 })
	if shape := Shape(copies, &spec.Spec{}); shape == Shape(whole, &spec.Spec{}) {
		t.Errorf("copies have the shape of a true sweep: %s", shape)
	}
	if usual := Usual(copies, []spec.Sweep{copies}); usual != nil {
		t.Errorf("copies give the baseline %+v, want none", usual)
	}
}

func TestMediansAreNoBaselineForSingleTimings(t *testing.T) {
	shape := func(repeats int) string {
		return Shape(sweepOn(2, "a", "b"), &spec.Spec{Bench: &spec.Bench{Repeats: repeats}})
	}
	if shape(1) != shape(0) || shape(9) == shape(0) {
		t.Errorf("got the shapes %q by default, %q for 1 repeat and %q for 9", shape(0), shape(1), shape(9))
	}
}
