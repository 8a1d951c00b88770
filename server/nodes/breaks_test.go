package nodes

import (
	"slices"
	"testing"
	"time"

	"ringside/spec"
)

func TestTelemetryBreaksOnlyWhereSamplesAreMissing(t *testing.T) {
	const dense, sparse = 15 * time.Second, 5 * time.Minute
	every := func(interval time.Duration, times int) []time.Duration {
		return slices.Repeat([]time.Duration{interval}, times)
	}
	for name, test := range map[string]struct {
		intervals []time.Duration
		want      []int // the points that follow a break
	}{
		"one point":                  {},
		"steady":                     {every(dense, 20), nil},
		"a slow worker":              {every(2*time.Minute, 20), nil},
		"an outage":                  {slices.Concat(every(dense, 9), every(time.Minute, 1), every(dense, 9)), []int{10}},
		"an outage of two samples":   {every(time.Hour, 1), []int{1}},
		"one sample between outages": {slices.Concat(every(dense, 2), every(10*time.Minute, 2), every(dense, 2)), []int{3, 4}},
		"a new interval":             {slices.Concat(every(dense, 20), every(2*time.Minute, 20)), nil},
		"thinned samples":            {slices.Concat(every(sparse, 2), every(dense, 480)), nil},
		"an outage among thinned":    {slices.Concat(every(sparse, 9), every(2*sparse, 1), every(sparse, 9), every(dense, 480)), []int{10}},
	} {
		now := time.Unix(1e9, 0)
		points := []spec.Point{{Step: now.UnixMilli()}}
		for _, interval := range test.intervals {
			now = now.Add(interval)
			points = append(points, spec.Point{Step: now.UnixMilli()})
		}
		var want []int64
		for _, i := range test.want {
			want = append(want, points[i].Step)
		}
		if got := Breaks(points, now); !slices.Equal(got, want) {
			t.Errorf("%s: got breaks at %v, want %v", name, got, want)
		}
	}
}
