package runlog

import (
	"ringside/spec"
	"ringside/wire"
)

// Step says that a training step has ended, as one reported value shows.
type Step struct {
	From   wire.StepSource
	Number int64
	// Counted says that the script did not state this number, so it may start again in an attempt that resumes.
	Counted bool
	// At is when the script logged the value, or 0 if its record does not say.
	At wire.Moment
}

func (r *Reading) reportStep(s sighting) {
	if r.OnStep == nil {
		return
	}
	// A progress bar may count from wherever its loop began.
	guessed := s.from.Source == spec.SourceInferred || s.from.Source == spec.SourceBar
	r.OnStep(Step{From: wire.StepSourceOf(s.name, s.from), Number: s.point.Step, Counted: s.counted || s.from.Counted || guessed, At: s.at})
}

// patternStatesSteps is false for extra_metrics_pattern, whose values are not those of training's steps.
func (w *Watch) patternStatesSteps() bool {
	return w.pattern != nil && w.pattern.SubexpIndex("step") >= 0
}
