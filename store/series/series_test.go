package series

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"ringside/spec"
)

func drawPoints(t *rapid.T) []spec.Point {
	points := make([]spec.Point, rapid.IntRange(1, 400).Draw(t, "count"))
	step := int64(0)
	for i := range points {
		step += rapid.Int64Range(1, 50).Draw(t, "stride")
		points[i] = spec.Point{Step: step, Value: spec.Float(rapid.Float64().Draw(t, "value"))}
	}
	for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(points)-1), 0, 3).Draw(t, "nan") {
		points[i].Value = spec.Float(math.NaN())
	}
	return points
}

func TestABlockDecodesToWhatWasEncodedAndACutOneDoesNot(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		block := Block{{Seq: 3, Points: drawPoints(t)}, {Seq: 70000, Points: drawPoints(t)}}
		data := block.Encode()
		got, err := Decode(data)
		if err != nil || !slices.EqualFunc(got, block, func(a, b Batch) bool { return a.Seq == b.Seq && slices.EqualFunc(a.Points, b.Points, SamePoint) }) {
			t.Fatalf("decoded %v: %v", got, err)
		}
		if _, err := Decode(data[:len(data)-rapid.IntRange(1, 8).Draw(t, "cut")]); err == nil {
			t.Fatal("a cut block decoded")
		}
	})
}

func TestThinningKeepsTheEndsTheExtremesAndEveryNaN(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		points, limit := drawPoints(t), rapid.IntRange(12, 100).Draw(t, "limit")
		thin := Thin(points, limit)
		if len(thin) > limit || !SamePoint(thin[0], points[0]) || !SamePoint(thin[len(thin)-1], points[len(points)-1]) || countNonfinite(thin) != countNonfinite(points) {
			t.Fatalf("thinned to %v", thin)
		}
		for _, p := range points {
			if p.Value.IsFinite() && (!slices.ContainsFunc(thin, func(q spec.Point) bool { return q.Value >= p.Value }) ||
				!slices.ContainsFunc(thin, func(q spec.Point) bool { return q.Value <= p.Value })) {
				t.Fatalf("the spike %v is hidden", p)
			}
		}
	})
}
