package cli

import (
	"fmt"
	"strings"
	"testing"

	"ringside/spec"
)

func TestThousandsOfSeriesAreSummedUpUnlessAFilterChoosesThem(t *testing.T) {
	points := []spec.Point{{Step: 1, Value: 2}}
	var series []spec.Series
	for i := range 3000 {
		series = append(series, spec.Series{Name: fmt.Sprintf("layers/%d/norm", i), Points: points})
	}
	series = append(series, spec.Series{Name: "val/top1", Points: points},
		spec.Series{Name: "loss", Source: spec.SourceTensorBoard, FromRank: new(3), Points: points})
	for _, c := range []struct {
		filter string
		lines  int
		want   []string
	}{
		{"", mostSeries + 3, []string{"FROM loss 2 2 1 tensorboard, rank 3 val/top1", "and 2970 more (2970 in layers/*); --series"}},
		{"LAYERS/29", 111 + 2, []string{"layers/2999/norm"}},
		{"reward", 1, []string{`no series has "reward"`}},
	} {
		var out strings.Builder
		printSeries(&out, series, c.filter)
		if got := strings.Count(out.String(), "\n"); got != c.lines {
			t.Errorf("the filter %q gives %d lines, want %d", c.filter, got, c.lines)
		}
		words := strings.Join(strings.Fields(out.String()), " ")
		for _, want := range c.want {
			if !strings.Contains(words, want) {
				t.Errorf("the filter %q gives no %q in:\n%s", c.filter, want, out.String())
			}
		}
	}
}
