package trainlog

import (
	"slices"

	"ringside/spec"
)

// Bounds on what a reader remembers of the lines that have no loss. The oldest is forgotten first.
const (
	mostShapes     = 64
	mostCandidates = 8
)

// candidate is a line that may be a report, or may be printed only once.
type candidate struct {
	Values []value `json:"values"`
	// Step is as printed if Stated, and otherwise how far training had come.
	Step   int64 `json:"step,omitempty"`
	Stated bool  `json:"stated,omitempty"`
}

// readOthers takes a line that has values but no training loss.
func (r *Reader) readOthers(line *report, emit Emit) {
	stated := line.stepConfidence > 0
	if r.countsEvaluationBatches(line) {
		if line.step != line.total { // only the last has the result
			return
		}
		stated = false
		for i, v := range line.values {
			line.values[i].Number = v.mean
		}
		if r.Basis == basisStated && len(line.values) <= mostHeld && r.judge(line) == surelyReport {
			r.LastBatch = &held{Step: r.now(), Values: slices.Clone(line.values)}
			return
		}
	}
	c := candidate{Values: line.values, Step: r.now(), Stated: stated}
	if stated {
		c.Step = line.step
	}
	switch r.judge(line) {
	case surelyReport:
		r.emitOthers(c, emit)
	case maybeReport:
		if !line.isListAfterStep() {
			c.Values = slices.DeleteFunc(c.Values, value.isProse)
		}
		r.awaitRepeat(c, emit)
	}
}

type likelihood int

const (
	noReport likelihood = iota
	maybeReport
	surelyReport
)

// judge tells a report from a message or a list of settings, on a line with no training loss.
func (r *Reader) judge(line *report) likelihood {
	hasResult := slices.ContainsFunc(line.values, value.isResult)
	evaluates := slices.ContainsFunc(line.values, func(v value) bool { return v.isResult() && v.isHeldOut() })
	named := line.stepConfidence >= namedStep || line.hasLooseStep() || line.hasEpoch
	leads := line.stepLeads && line.stepConfidence >= namedStep || line.epochLeads
	// "return 0" and "Map 3" are more often prose or source code than results.
	isClear := slices.ContainsFunc(line.values, func(v value) bool { return v.isResult() && !v.plain })
	isCommon := slices.ContainsFunc(line.values, func(v value) bool { return v.Common != "" })
	switch {
	case line.traits&isMessage != 0 && !evaluates, line.settings > 1 && !leads:
		return noReport
	case evaluates, hasResult && leads, isClear && (r.trains() || r.Led > 0):
		return surelyReport
	case isCommon && leads && line.stepConfidence >= namedStep && line.settings == 0:
		return surelyReport
	case line.traits&isAside != 0:
		return noReport
	case hasResult, named, line.strays == 0 && line.stepConfidence == 0 && (r.Started || r.Led > 0):
		return maybeReport
	}
	return noReport
}

// awaitRepeat charts a line once its names come again at another step. With no step of their own, its numbers must change too.
func (r *Reader) awaitRepeat(c candidate, emit Emit) {
	if len(c.Values) == 0 {
		return
	}
	shape := shapeOf(c.Values)
	if slices.Contains(r.Shapes, shape) || c.Stated && len(c.Values) > mostHeld {
		r.emitOthers(c, emit)
		return
	}
	i := slices.IndexFunc(r.Candidates, func(old candidate) bool { return shapeOf(old.Values) == shape })
	if i < 0 {
		r.addCandidate(c)
		return
	}
	first := r.Candidates[i]
	changed := !slices.EqualFunc(first.Values, c.Values, func(a, b value) bool { return a.Number == b.Number })
	moved := c.Step != first.Step || r.NewEpoch && changed
	if !c.Stated {
		moved = changed && (c.Step != first.Step || !r.trains() && r.Led == 0)
	}
	if !moved {
		return
	}
	r.Candidates = slices.Delete(r.Candidates, i, i+1)
	r.Shapes = appendBounded(r.Shapes, shape, mostShapes)
	if !first.Stated && !r.trains() && max(first.Step, 1) < r.current() { // other lines have counted on since
		r.emitValues(first.Values, max(first.Step, 1), spec.SourceInferred, emit)
	} else {
		r.emitOthers(first, emit)
	}
	r.emitOthers(c, emit)
}

// Unrepeated gives the values of lines that state a step, but are not charted because they have come only once.
func (r *Reader) Unrepeated(emit Emit) {
	for _, c := range r.Candidates {
		if !c.Stated {
			continue
		}
		for _, v := range c.Values {
			v.emit(c.Step, spec.SourcePrinted, emit)
		}
	}
}

func (r *Reader) addCandidate(c candidate) {
	if len(c.Values) > mostHeld {
		return
	}
	// A step with more lines than there is room for would push out each before it comes again. So they take turns.
	if len(r.Candidates) == mostCandidates && r.Started && r.Candidates[0].Step == c.Step {
		return
	}
	c.Values = slices.Clone(c.Values)
	r.Candidates = appendBounded(r.Candidates, c, mostCandidates)
	count := 0
	for _, kept := range r.Candidates {
		count += len(kept.Values)
	}
	for count > mostHeld {
		count -= len(r.Candidates[0].Values)
		r.Candidates = slices.Delete(r.Candidates, 0, 1)
	}
}

func appendBounded[T any](list []T, item T, most int) []T {
	if len(list) >= most {
		list = slices.Delete(list, 0, 1)
	}
	return append(list, item)
}

// emitOthers gives the values of a line with no training loss. They move the reader's steps only while no loss does.
func (r *Reader) emitOthers(c candidate, emit Emit) {
	step := c.Step
	switch {
	case r.trains() || r.Led > 0:
		if c.Stated {
			step = r.peek(c.Step)
		}
	case c.Stated:
		r.rebase(basisValues)
		r.Counted = nil
		step = r.advance(c.Step)
	default:
		r.rebase(basisValues)
		step = r.count(c.Values)
	}
	source := spec.SourceInferred
	if c.Stated {
		source = spec.SourcePrinted
	}
	r.emitValues(c.Values, step, source, emit)
}

// count finds the step of values that state none, while there is no training loss. A step ends when a line's names come again.
func (r *Reader) count(values []value) int64 {
	shape := shapeOf(values)
	isBaseline := !r.Started && !r.NewEpoch && slices.ContainsFunc(values, value.isHeldOut)
	switch {
	case isBaseline:
		r.moveTo(0)
	case !r.Started, r.NewEpoch && r.Epoch > r.current(), slices.Contains(r.Counted, shape):
		r.Counted = r.Counted[:0]
		r.guess(-1, basisValues)
	}
	r.Counted = appendBounded(r.Counted, shape, mostShapes)
	return r.current()
}
