package verdict_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"ringside/spec"
	"ringside/verdict"
)

// curveFrom is a series of the whole run, with a value for each step from first on.
func curveFrom(name string, attempt int, first int64, values ...float64) spec.Series {
	series := spec.Series{Name: name, Attempt: attempt}
	for i, value := range values {
		series.Points = append(series.Points, spec.Point{Step: first + int64(i), Value: spec.Float(value)})
	}
	return series
}

func ofRank(rank int, series spec.Series) spec.Series {
	series.Rank = &rank
	return series
}

func TestALaterAttemptReplacesTheCurveFromWhereItResumed(t *testing.T) {
	curves := verdict.JoinAttempts([]spec.Series{
		curveFrom("loss", 1, 1, 9, 8, 7, 6),
		curveFrom("loss", 2, 3, 5),
		curveFrom("loss", 3, 1),
		ofRank(0, curveFrom("loss", 1, 1, 4)),
		ofRank(0, curveFrom("loss", 2, 2, 3)),
		ofRank(1, curveFrom("loss", 1, 1, 2)),
		curveFrom("lr", 1, 1, 1),
	})
	var got []string
	for _, curve := range curves {
		got = append(got, fmt.Sprint(curve.Name, " ", curve.Attempt, curve.Points))
	}
	want := []string{"loss 2 [{1 9} {2 8} {3 5}]", "loss 2 [{1 4} {2 3}]", "loss 1 [{1 2}]", "lr 1 [{1 1}]"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMarks(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	thinnedSkips := spec.Series{Name: "skipped_steps", Attempt: 1, Points: []spec.Point{{Step: 1}, {Step: 9, Value: 2}, {Step: 20, Value: 2}}}
	for name, test := range map[string]struct {
		series []spec.Series
		of     string
		want   []string
	}{
		"a norm that is not finite, or a count of such elements": {
			series: []spec.Series{curveFrom("grad_norm", 1, 1, 1, nan, 2, inf), curveFrom("nonfinite_grads", 1, 1, 0, 1, 3, 0, 9)},
			of:     "grad_norm",
			want:   []string{"2 nonfinite NaN in 1", "3 nonfinite in 3", "4 nonfinite +Inf", "5 nonfinite in 9"},
		},
		"a rise in the skipped steps, but not a count that was inherited": {
			series: []spec.Series{curveFrom("skipped_steps", 1, 1, 1, 1, 2), curveFrom("skipped_steps", 2, 7, 2, 3)},
			of:     "loss",
			want:   []string{"1 skipped", "3 skipped", "8 skipped"},
		},
		"an overflow under loss scaling is routine": {
			series: []spec.Series{curveFrom("grad_norm", 1, 1, 1, inf), curveFrom("loss_scale", 1, 1, 4, 2), curveFrom("skipped_steps", 1, 1, 0, 1)},
			of:     "grad_norm",
			want:   []string{"2 skipped +Inf"},
		},
		"an overflow stays routine where the count is thinned": {
			series: []spec.Series{curveFrom("grad_norm", 1, 5, inf), curveFrom("loss_scale", 1, 1, 4), thinnedSkips},
			of:     "grad_norm",
			want:   []string{"5 skipped +Inf", "9 skipped"},
		},
		"a skipped overflow with no loss scaling is not routine": {
			series: []spec.Series{curveFrom("grad_norm", 1, 1, 1, inf), curveFrom("loss_scale", 1, 1, 1, 1), curveFrom("skipped_steps", 1, 1, 0, 1)},
			of:     "grad_norm",
			want:   []string{"2 nonfinite +Inf"},
		},
		"a loss that is not finite is never routine": {
			series: []spec.Series{curveFrom("loss", 1, 1, 1, nan), curveFrom("loss_scale", 1, 1, 4, 2), curveFrom("skipped_steps", 1, 1, 0, 1)},
			of:     "loss",
			want:   []string{"2 nonfinite NaN"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, mark := range verdict.Marks(test.series) {
				if mark.Series == test.of {
					got = append(got, describeMark(mark))
				}
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func describeMark(mark spec.Mark) string {
	text := fmt.Sprintf("%d %s", mark.Step, mark.Kind)
	if mark.Value != nil {
		text += fmt.Sprintf(" %v", float64(*mark.Value))
	}
	if mark.Elements != 0 {
		text += fmt.Sprintf(" in %v", float64(mark.Elements))
	}
	return text
}

func TestTheRankThatOthersWaitForComesFirst(t *testing.T) {
	times := verdict.CompareRanks([]spec.Series{
		ofRank(0, curveFrom("comm_wait", 1, 1, 3, 3, 3)),
		ofRank(1, curveFrom("comm_wait", 1, 1, 1, math.NaN(), 1)),
		ofRank(0, curveFrom("step_time", 1, 1, 4, 90, 4)),
		ofRank(1, curveFrom("step_time", 1, 1, 4, 4, math.Inf(1))),
	})
	want := []spec.RankTime{{WorldRank: 1, WorkingSeconds: 3, WaitingSeconds: 1}, {WorldRank: 0, WorkingSeconds: 1, WaitingSeconds: 3}}
	if !slices.Equal(times.Ranks, want) {
		t.Errorf("got %v, want %v", times.Ranks, want)
	}
	if want := (spec.StepSplit{ComputeSeconds: 1, WaitingSeconds: 3}); times.Typical == nil || *times.Typical != want {
		t.Errorf("got the typical step %v, want %v", times.Typical, want)
	}
}

func TestAStragglerIsSlowerByBothARatioAndALag(t *testing.T) {
	among := func(milliseconds ...float64) *spec.Straggler {
		var series []spec.Series
		for rank, ms := range milliseconds {
			series = append(series, ofRank(rank, curveFrom("step_time", 1, 1, ms/1000)))
		}
		return verdict.CompareRanks(series).Straggler
	}
	want := spec.Straggler{WorldRank: 1, Ratio: 2}
	if got := among(250, 500, 250); got == nil || *got != want {
		t.Errorf("got %v, want %v", got, want)
	}
	for _, milliseconds := range [][]float64{{5.7, 4.2}, {128, 100}, {500, 0}, {500}, {}} {
		if got := among(milliseconds...); got != nil {
			t.Errorf("among %v ms: got %v, want no straggler", milliseconds, got)
		}
	}
}
