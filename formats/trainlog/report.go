package trainlog

import (
	"slices"

	"ringside/spec"
)

// value is one named number of a line.
type value struct {
	Name   string     `json:"name"`
	Number spec.Float `json:"number"`
	// Common is the name that it also has in every run, such as "loss" or "lr".
	Common string `json:"common,omitempty"`

	traits trait
	// plain says that it is a whole number with only a space before it, as in any sentence.
	plain bool
	// prefix is that of a held-out word earlier on the line, which may or may not be about this value.
	prefix string
	// mean is the running mean that an evaluation prints beside a batch's value, or else the value itself.
	mean spec.Float
}

func (v value) isLoss() bool    { return v.Common == spec.SeriesLoss }
func (v value) isResult() bool  { return v.traits&(isResult|isTuning) == isResult }
func (v value) isHeldOut() bool { return v.traits&isHeldOut != 0 }
func (v value) isProse() bool   { return v.plain && v.Common == "" && !v.isResult() }

// report is what one line says.
type report struct {
	values []value

	step, total    int64 // the 10 and the 500 of "10/500"
	stepConfidence int   // 0 if there is no step
	epoch          int64
	hasEpoch       bool
	// stepLeads and epochLeads say that they come before any value.
	stepLeads, epochLeads bool
	boxed                 bool // whether the step's name follows a bracket
	hasFraction           bool // whether it has a count such as "10/500", be that its step or not

	lossConfidence int
	// heading is the prefix for the names of a line that is about an evaluation as a whole.
	heading string
	// headingLeads says that the heading comes before the step, which may then count the evaluation's batches.
	headingLeads bool

	// loggerMayEvaluate is set before the scan. Without it a logger's name is no heading, and sets hasHeldOutLogger.
	loggerMayEvaluate, hasHeldOutLogger bool

	strays        int // words that name no number
	leadingStrays int // those before the step
	hasFiller     bool
	namesTraining bool // whether it has the word "train"
	settings      int
	traits        trait // isAside, isMessage and isException
}

func (r *report) hasLoss() bool    { return r.lossConfidence > 0 }
func (r *report) isSentence() bool { return r.strays > 0 || r.hasFiller }

func (r *report) hasLooseStep() bool {
	return r.stepConfidence == looseStep || r.stepConfidence == pluralStep
}

// isListAfterStep reports whether a line has a named step, and then nothing but names and their numbers.
func (r *report) isListAfterStep() bool {
	return r.stepLeads && r.stepConfidence >= namedStep && r.strays == r.leadingStrays
}

// rankLoss leaves one value of the line as the training loss.
func (r *report) rankLoss(v *value, confidence int) {
	if confidence <= r.lossConfidence {
		v.Common = ""
		return
	}
	if earlier := slices.IndexFunc(r.values, value.isLoss); earlier >= 0 {
		r.values[earlier].Common = ""
	}
	r.lossConfidence = confidence
}

// hasTrailingGlobalStep reports whether a line starts with its epoch, and has the global step among its values.
func (r *report) hasTrailingGlobalStep() bool {
	return r.epochLeads && !r.stepLeads && r.stepConfidence == globalStep
}

func (r *report) dropLoss() {
	r.values = slices.DeleteFunc(r.values, value.isLoss)
	r.lossConfidence = 0
}

// loss is the training loss of a line that has one.
func (r *report) loss() value { return r.values[slices.IndexFunc(r.values, value.isLoss)] }

// emit gives a value under both of its names.
func (v value) emit(step int64, source spec.Source, emit Emit) {
	point := spec.Point{Step: step, Value: v.Number}
	if v.Common != "" {
		emit(v.Common, source, point)
	}
	if v.Name != v.Common && v.Name != spec.SeriesLoss {
		emit(v.Name, source, point)
	}
}
