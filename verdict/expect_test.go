package verdict

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"ringside/spec"
)

func sweepOf(ranks int, busbw map[int64]float64) spec.Sweep {
	sweep := spec.Sweep{Ranks: &ranks}
	for _, size := range slices.Sorted(maps.Keys(busbw)) {
		sweep.Rows = append(sweep.Rows, spec.SweepRow{Size: size,
			OutOfPlace: &spec.Measurement{BusBW: 1000}, InPlace: &spec.Measurement{BusBW: spec.Float(busbw[size])}})
	}
	return sweep
}

func TestACheckNamesThePassThatDecidedIt(t *testing.T) {
	cycles := sweepOf(2, nil)
	cycles.Index = 1
	for _, busbw := range []float64{50, 20, 40} {
		cycles.Rows = append(cycles.Rows, sweepOf(2, map[int64]float64{8: 1, 1024: busbw}).Rows...)
	}
	results := &Results{Sweeps: []spec.Sweep{cycles}, Earlier: map[int][]spec.Sweep{1: {sweepOf(2, map[int64]float64{1024: 40})}}}
	expect := []spec.Expectation{
		{Name: "least", BusBW: &spec.BusBWExpectation{Min: 30}},
		{Name: "usual", Baseline: &spec.BaselineExpectation{MinFraction: 0.4}},
	}
	want := []spec.Check{
		{Name: "least", Sweep: 1, Pass: 2, Detail: "20 GB/s at 1K (pass 2, the worst of 3)"},
		{Name: "usual", Sweep: 1, Pass: 2, Passed: true, Detail: "20 GB/s at 1K is 0.50 of 40 GB/s, the median of 1 earlier run (pass 2, the worst of 3)"},
	}
	if got := Judge(expect, results); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestExpectationsBecomeChecks(t *testing.T) {
	const gib = 1 << 30
	full := &Results{
		Labels:  map[string]map[string]string{"a": {"type": "p4d.24xlarge", "rack": "1"}, "b": {"type": "p4de.24xlarge"}},
		Sweeps:  []spec.Sweep{sweepOf(3, map[int64]float64{8: 0.1, 1024: math.NaN(), gib - 16: 40})},
		Earlier: map[int][]spec.Sweep{0: {sweepOf(3, map[int64]float64{gib - 16: 50}), sweepOf(3, map[int64]float64{gib - 16: 5}), sweepOf(3, map[int64]float64{gib - 16: 99})}},
		Series: []spec.Series{
			{Name: "loss", Points: []spec.Point{{Step: 1, Value: 9}, {Step: 2, Value: 0.4}}}, {Name: "bad", Points: []spec.Point{{Value: spec.Float(math.NaN())}}},
			{Name: "loss", Rank: new(1), Points: []spec.Point{{Step: 2, Value: 0.6}}},
			{Name: "time", Rank: new(0), Points: []spec.Point{{Value: 7}}}, {Name: "time", Rank: new(1), Points: []spec.Point{{Value: 1}}},
		},
		Printed: true,
	}
	matched := &Results{Matches: map[int]string{0: "the line"}, Printed: true}
	for _, c := range []struct {
		results      *Results
		expect, want string
	}{
		{full, "busbw: {size: 1G, min: 40}", "true 40 GB/s"},
		{full, "busbw: {min: 41}", "false 40 GB/s"},
		{full, "busbw: {size: 1K, min: 0}", "false NaN"},
		{full, "busbw: {size: 16, min: 0}", "false nothing to measure: no row has the size 16"},
		{&Results{}, "busbw: {min: 0}", "false nothing to measure"},
		{full, "baseline: {size: 1G, min_fraction: 0.8}", "true 40 GB/s at 1073741808 is 0.80 of 50 GB/s, the median of 3 earlier runs"},
		{full, "baseline: {size: 1G, min_fraction: 0.81}", "false"},
		{full, "baseline: {size: 8, min_fraction: 0}", "false nothing to compare"},
		{full, "metric: {name: loss, max: 0.5}", "false 0.6 at step 2 on rank 1"},
		{full, "metric: {name: loss, min: 0.3, max: 1}", "true 0.4 at step 2"},
		{full, "metric: {name: loss, min: 0.5}", "false"},
		{full, "metric: {name: bad, max: 1}", "false NaN"},
		{full, "metric: {name: time, max: 5}", "false 7 at step 0 on rank 0"},
		{full, "metric: {name: other, max: 1}", "false nothing to measure"},
		{matched, "log: {match: x}", "true the line"},
		{matched, "log: {absent: x}", "false the line"},
		{full, "log: {match: x}", "false no line"},
		{full, "log: {absent: x}", "true no line"},
		{&Results{}, "log: {absent: x}", "false nothing to measure"},
		{full, "{log: {match: x}, when: {type: 'p5*|p4d*'}}", "false no line"},
		{full, "{log: {match: x}, when: {rack: '1'}}", "true not applicable: b is not labelled rack=1"},
	} {
		doc, err := spec.Parse([]byte("kind: bench\nexpect:\n  - " + c.expect))
		if err != nil {
			t.Fatal(err)
		}
		check := Judge(doc.Spec.Expect, c.results)[0]
		if got := fmt.Sprint(check.Passed, " ", check.Detail); !strings.HasPrefix(got, c.want) || check.Skipped != strings.Contains(c.want, "applicable") {
			t.Errorf("%s gives %+v, want %s", c.expect, check, c.want)
		}
	}
}
