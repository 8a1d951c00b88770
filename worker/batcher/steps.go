package batcher

import (
	"iter"
	"slices"

	"ringside/formats/runlog"
	"ringside/verdict/goodput"
	"ringside/wire"
	"ringside/worker/spool"
)

// longestFlush is how many seconds a logger may hold a value before it writes it. A time further back is made up.
const longestFlush = 3600

// stamped yields the parts of a stream's data that ends at end, each with when it was written. That is 0 if no stamp says.
func stamped(data []byte, end int64, stamps []spool.Stamp) iter.Seq2[[]byte, wire.Moment] {
	return func(yield func([]byte, wire.Moment) bool) {
		rest := data
		for _, stamp := range stamps {
			length := min(int64(len(rest))-(end-stamp.End), int64(len(rest)))
			if length <= 0 {
				continue
			}
			if !yield(rest[:length], wire.MomentOf(stamp.At)) {
				return
			}
			rest = rest[length:]
		}
		if len(rest) > 0 {
			yield(rest, 0)
		}
	}
}

// stepTimer takes the steps in output that was written at one time. It is nil if that time is not known.
func (b *Batcher) stepTimer(written wire.Moment) func(runlog.Step) {
	if written == 0 {
		return nil
	}
	return func(step runlog.Step) {
		end := wire.StepEnd{Step: step.Number, At: written}
		if step.At < written && step.At > written-longestFlush {
			end.At = step.At
		}
		b.addStepEnd(step.From, end, step.Counted)
	}
}

// addStepEnd leaves out a step that another value or another rank has given.
func (b *Batcher) addStepEnd(from wire.StepSource, end wire.StepEnd, counted bool) {
	i := slices.IndexFunc(b.body.Steps, func(s wire.StepEnds) bool { return s.From == from })
	if i < 0 {
		if len(b.body.Steps) < goodput.MaxSources {
			b.body.Steps = append(b.body.Steps, wire.StepEnds{From: from, Counted: counted, Ends: []wire.StepEnd{end}})
		}
		return
	}
	steps := &b.body.Steps[i]
	// The probe's count starts again in each process, which the server sorts out.
	if from.Probe || end.Step > steps.Ends[len(steps.Ends)-1].Step {
		steps.Ends = append(steps.Ends, end)
		steps.Counted = steps.Counted || counted
	}
}

// addProbeTimes takes the times in one line of a probe.
func (b *Batcher) addProbeTimes(line *wire.ProbeSteps) {
	for _, end := range line.Ends {
		if end.Step > 0 && end.Step <= maxStep {
			b.addStepEnd(wire.StepSource{Probe: true}, end, true)
		}
	}
	b.body.Saves = append(b.body.Saves, line.Saves...)
}
