package runlog

import (
	"fmt"
	"slices"

	"ringside/formats/textfile"
	"ringside/spec"
	"ringside/wire"
)

const (
	// RoutineOverflows is more steps than a loss scale of 2^32 needs to come down, with hysteresis.
	RoutineOverflows = 50
	// stepsToOutlive is more steps than the other ranks print after one has failed.
	stepsToOutlive = 3
)

const nonfiniteLossAdvice = "Lower the learning rate, check that step's data, and resume from an earlier checkpoint. " +
	"If it is always the same rank, test its GPU."

var nonfiniteGradientAdvice = fmt.Sprintf("The gradient norm was not finite %d times in a row, which loss scaling does not explain. "+
	"Lower the learning rate or use bf16, and resume from an earlier checkpoint.", RoutineOverflows)

// sighting is one value, as a line or a record has it.
type sighting struct {
	name  string
	from  wire.Origin
	point spec.Point
	// stated is the step without those of earlier epochs.
	stated int64
	line   textfile.Line
	// counted and at become [Step.Counted] and [Step.At].
	counted bool
	at      wire.Moment
}

// report passes a value of any source to the watch for a NaN, to the checks, and to its series.
func (r *Reading) report(s sighting, w *Watch, emit Emit) {
	r.observe(s.name, s.from.WorldRank, s.point, s.line)
	if slices.Contains(w.checked, s.name) {
		last := r.Last.of(s.name)
		last.note(s.from, false, s.point)
		if w.mayBeSeveral(s.from) {
			last.note(s.from, true, spec.Point{Step: s.stated, Value: s.point.Value})
		}
	}
	r.reportStep(s)
	emit(s.name, s.from, s.point)
}

// mayBeSeveral reports whether an origin may be several ranks that cannot be told apart.
func (w *Watch) mayBeSeveral(from wire.Origin) bool {
	return w.launcher && w.slots > 1 && from.WorldRank == UnknownRank && from.Label == ""
}

// FirstNonfinite applies the rules for a NaN in a stream to a series that came as numbers. It returns nil if all is well.
func FirstNonfinite(name string, points []spec.Point) *spec.Cause {
	var r Reading
	for _, p := range points {
		r.observe(name, UnknownRank, p, textfile.Line{})
		if r.Nonfinite != nil {
			r.Nonfinite.Evidence = fmt.Sprintf("the %s was not finite at step %d", name, p.Step)
			return &r.Nonfinite.Cause
		}
	}
	return nil
}

// observe notes what a point says of the training's health.
func (r *Reading) observe(name string, worldRank int, p spec.Point, line textfile.Line) {
	finite := p.Value.IsFinite()
	switch {
	case name == spec.SeriesLoss && finite:
		r.noteProgress(p.Step)
	case name == spec.SeriesLoss:
		r.noteNonfinite(spec.CauseNonfiniteLoss, nonfiniteLossAdvice, worldRank, p.Step, line)
	case name == spec.SeriesGradNorm && finite:
		r.Overflows = 0
	case name == spec.SeriesGradNorm:
		if r.Overflows == 0 || p.Step > r.OverflowStep {
			r.Overflows++
			r.OverflowStep = p.Step
		}
		if r.Overflows >= RoutineOverflows && p.Step == r.OverflowStep {
			r.noteNonfinite(spec.CauseNonfiniteGradient, nonfiniteGradientAdvice, worldRank, p.Step, line)
		}
	}
}

// noteProgress forgets the failures that training has outlived.
func (r *Reading) noteProgress(step int64) {
	if step <= r.LossStep {
		return
	}
	r.LossStep = step
	if r.Failures.first() == nil {
		return
	}
	r.Outlived++
	if r.Outlived >= stepsToOutlive {
		r.Failures.Forget()
		r.Outlived = 0
	}
}

// noteNonfinite keeps the first value that is not finite. The other ranks catch it a step later, so
// only a rank that shows it by the same step leaves the first one in doubt.
func (r *Reading) noteNonfinite(code, advice string, worldRank int, step int64, line textfile.Line) {
	if first := r.Nonfinite; first != nil {
		if first.Code == code && first.Step != nil && step <= *first.Step {
			first.seenAgain(rankOrNil(worldRank))
		}
		return
	}
	prefix, text := textfile.CutPrefix(line.Text)
	r.Nonfinite = &Failure{Cause: spec.Cause{
		Code:      code,
		Rank:      prefix.Rank,
		WorldRank: rankOrNil(worldRank),
		Step:      new(step),
		Line:      line.Number,
		Evidence:  textfile.Excerpt(text),
		Advice:    advice,
	}}
}
