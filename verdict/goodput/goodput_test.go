package goodput_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"ringside/spec"
	"ringside/verdict/goodput"
	"ringside/wire"
)

const epoch = 1.7e9

var (
	printed = wire.StepSource{Source: spec.SourcePrinted, Loss: "loss"}
	probe   = wire.StepSource{Probe: true}
)

// history builds a run whose steps take a second each, and are all printed unless every says otherwise.
type history struct {
	goodput.Run
	from    wire.StepSource
	counted bool
	every   int64
}

func newHistory() *history { return &history{Run: goodput.Run{Now: epoch}, from: printed, every: 1} }

func (h *history) current() *goodput.Attempt { return &h.Attempts[len(h.Attempts)-1] }

func (h *history) wait(seconds float64) *history {
	h.Now += seconds
	return h
}

func (h *history) place() *history {
	h.Attempts = append(h.Attempts, goodput.Attempt{Number: len(h.Attempts) + 1, Placed: h.Now})
	return h
}

func (h *history) report(from wire.StepSource, step int64) {
	h.current().Steps.Add(wire.StepEnds{From: from, Counted: h.counted, Ends: []wire.StepEnd{{Step: step, At: h.Now}}})
}

func (h *history) train(first, last int64) *history {
	for step := first; step <= last; step++ {
		h.Now++
		if step%h.every == 0 {
			h.report(h.from, step)
		}
	}
	return h
}

func (h *history) save(step int64, seconds float64) *history {
	h.Now += seconds
	h.current().Steps.AddSave(wire.Save{Step: step, At: h.Now, Seconds: seconds})
	return h
}

func (h *history) warnOfHang() *history {
	h.current().Hangs = append(h.current().Hangs, h.Now-1)
	return h
}

// stop ends the attempt a second after it is told to. An empty code is a preemption or a cancel.
func (h *history) stop(code string) *history {
	h.current().Stopped = h.Now
	if code != "" {
		h.current().Cause = &spec.Cause{Code: code}
	}
	return h.exit()
}

func (h *history) exit() *history {
	h.Now++
	h.current().Ended = h.Now
	return h
}

func (h *history) end() *history {
	h.Ended = true
	return h
}

func (h *history) by(from wire.StepSource, counted bool, every int64) *history {
	h.from = from
	h.counted = counted
	h.every = every
	return h
}

func describe(timeline spec.Timeline) string {
	var attempts []string
	for _, attempt := range timeline.Attempts {
		var spans []string
		for _, span := range attempt.Spans {
			spans = append(spans, fmt.Sprint(span.Kind, " ", span.Seconds))
		}
		attempts = append(attempts, strings.Join(spans, ", "))
	}
	if timeline.Goodput != nil && timeline.Goodput.RepeatsUnknown {
		attempts = append(attempts, "repeats unknown")
	}
	return strings.Join(attempts, " | ")
}

func TestEachSecondGoesToOneKind(t *testing.T) {
	started := func() *history { return newHistory().place().wait(5) }
	for name, c := range map[string]struct {
		run  *history
		want string
	}{
		"no steps":      {started().exit().end(), ""},
		"only one step": {started().train(1, 1).exit().end(), ""},
		"undisturbed":   {started().train(1, 20).wait(3).exit().end(), "starting 5, productive 20, finishing 4"},
		"live":          {started().train(1, 20).wait(3), "starting 5, productive 20"},
		"live and hung": {started().train(1, 20).wait(30).warnOfHang(), "starting 5, productive 20, hung 30"},
		"waiting for its restart": {started().train(1, 20).stop(spec.CauseExit).wait(9),
			"starting 5, productive 20, restarting 10"},
		"crash": {started().train(1, 14).stop(spec.CauseExit).wait(2).place().wait(4).train(11, 20).exit().end(),
			"starting 5, productive 10, repeated 4, restarting 3 | starting 4, productive 10, finishing 1"},
		"the save before the repeated steps counts": {
			started().train(1, 10).save(10, 3).train(11, 14).stop(spec.CauseExit).place().train(11, 20).exit().end(),
			"starting 5, productive 13, repeated 4, restarting 1 | productive 10, finishing 1"},
		"hang until the verdict": {started().train(1, 10).wait(600).stop(spec.CauseHang).place().train(11, 20).exit().end(),
			"starting 5, productive 10, hung 600, restarting 1 | productive 10, finishing 1"},
		"hang that ends by itself": {started().train(1, 10).wait(30).warnOfHang().train(11, 20).exit().end(),
			"starting 5, productive 11, hung 30, productive 9, finishing 1"},
		"hang among many steps": {started().train(1, 5000).wait(30).warnOfHang().train(5001, 9000).exit().end(),
			"starting 5, productive 5001, hung 30, productive 3999, finishing 1"},
		"waiting for a save is no hang": {started().train(1, 10).save(10, 30).warnOfHang().train(11, 20).exit().end(),
			"starting 5, productive 50, finishing 1"},
		"waiting for the last evaluation is no hang": {started().train(1, 10).wait(30).warnOfHang().exit().end(),
			"starting 5, productive 10, finishing 31"},
		"the queue after a preemption is no loss": {started().train(1, 10).stop("").wait(900).place().train(11, 20).exit().end(),
			"starting 5, productive 10, restarting 1 | productive 10, finishing 1"},
		"nor is that after a requeue": {started().train(1, 10).stop(spec.CauseTimeLimit).wait(900).place().train(11, 20).exit().end(),
			"starting 5, productive 10, restarting 1 | productive 10, finishing 1"},
		"no checkpoint": {started().train(1, 10).stop(spec.CauseExit).place().train(1, 20).exit().end(),
			"starting 5, repeated 10, restarting 1 | productive 20, finishing 1"},
		"an older checkpoint undoes two attempts": {
			started().train(1, 10).stop(spec.CauseExit).place().train(11, 15).stop(spec.CauseExit).place().train(6, 20).exit().end(),
			"starting 5, productive 5, repeated 5, restarting 1 | repeated 5, restarting 1 | productive 15, finishing 1"},
		"failure before any step": {started().train(1, 14).stop(spec.CauseExit).place().wait(3).stop(spec.CauseExit).place().train(11, 20).exit().end(),
			"starting 5, productive 10, repeated 4, restarting 1 | starting 3, restarting 1 | productive 10, finishing 1"},
		"failure for good": {started().train(1, 14).wait(60).stop(spec.CauseStalled).end(), "starting 5, productive 14, hung 60, finishing 1"},
		"a dead node's last steps never came": {started().train(1, 8).wait(32).stop(spec.CauseNodeLost).place().train(11, 20).exit().end(),
			"starting 5, productive 10, hung 30, restarting 1 | productive 10, finishing 1"},
		"every tenth step": {started().by(printed, false, 10).train(1, 40).stop(spec.CauseExit).place().wait(5).train(26, 60).stop("").end(),
			"starting 5, productive 25, repeated 15, restarting 1 | starting 5, productive 35, finishing 1"},
		"counted steps": {started().by(printed, true, 1).train(1, 14).stop(spec.CauseExit).place().train(1, 10).exit().end(),
			"starting 5, productive 14, restarting 1 | productive 10, finishing 1 | repeats unknown"},
		"the probe alone": {started().by(probe, true, 1).train(1, 14).stop(spec.CauseExit).place().train(1, 10).exit().end(),
			"starting 5, productive 14, restarting 1 | productive 10, finishing 1 | repeats unknown"},
		"the probe counts again in a second script": {started().by(probe, true, 1).train(1, 50).wait(10).train(1, 10).exit().end(),
			"starting 5, productive 70, finishing 1"},
	} {
		if got := describe(goodput.Judge(c.run.Run)); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestTheIntervalNeedsAFailureAndASave(t *testing.T) {
	advice := func(h *history) *spec.CheckpointAdvice { return goodput.Judge(h.Run).Goodput.Checkpoint }
	if got := advice(newHistory().place().train(1, 10).stop(spec.CauseExit).end()); got != nil {
		t.Errorf("with no save, got %+v", got)
	}
	if got := advice(newHistory().place().train(1, 10).save(10, 2).stop("").end()); got != nil {
		t.Errorf("with no failure, got %+v", got)
	}
	h := newHistory().place().train(1, 5000).save(5000, 50).train(5001, 9950).stop(spec.CauseExit)
	h.place().stop(spec.CauseExit).place().train(5001, 15000).stop(spec.CauseHang).end()
	// Young's interval is the root of 2 × 50 × 10,000, which is 1,000. Daly's terms add 1.69% and take off one save.
	want := spec.CheckpointAdvice{IntervalSeconds: 966.944, SaveSeconds: 50, Failures: 2, SecondsBetweenFailures: 10_000}
	if got := advice(h); got == nil || *got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// simulate runs a script through some faults, and returns the seconds of each step's last execution.
func simulate(random *rand.Rand, h *history, probed bool) (productive float64) {
	const steps = 1000
	pace := 0.05 * math.Pow(10, float64(random.IntN(3)))
	firstStep := random.Int64N(2)
	saveEvery := []int64{20, 50, 100}[random.IntN(3)]
	if !probed { // Nothing would show the steps of an attempt that saves and ends before it first prints.
		saveEvery = max(saveEvery, h.every)
	}
	lastRun := map[int64]float64{}
	var saved int64
	for faults := 1 + random.IntN(5); ; faults-- {
		h.place().wait(2 + random.Float64())
		last := int64(steps)
		if faults > 0 {
			last = min(saved+random.Int64N(300), steps)
		}
		resumed := saved
		for done := resumed + 1; done <= last; done++ {
			took := pace * (0.9 + 0.2*random.Float64())
			h.wait(took)
			if count := done - resumed; probed && (count == 1 || count%7 == 0 || done == last) {
				h.report(probe, count)
			}
			if step := done - 1 + firstStep; step%h.every == 0 {
				h.report(printed, step)
			}
			if done%saveEvery == 0 {
				h.save(done-resumed, pace)
				took += pace
				saved = done
			}
			lastRun[done] = took
		}
		if faults == 0 {
			break
		}
		code := []string{spec.CauseExit, spec.CauseHang}[random.IntN(2)]
		if code == spec.CauseHang {
			h.wait(10)
		}
		h.stop(code).wait(random.Float64())
	}
	h.exit().end()
	for _, took := range lastRun {
		productive += took
	}
	return productive
}

func TestGoodputIsWithinTwoPointsOfTheScriptsOwnTimes(t *testing.T) {
	for seed := range uint64(600) {
		h := newHistory()
		h.every = []int64{1, 10, 100}[seed%3]
		probed := seed%2 == 0
		productive := simulate(rand.New(rand.NewPCG(seed, 0)), h, probed)
		total := h.Now - epoch
		timeline := goodput.Judge(h.Run)
		got := timeline.Goodput
		if got == nil {
			t.Fatalf("seed %d has no goodput", seed)
		}
		if sum := got.ProductiveSeconds + got.LostSeconds.Total(); math.Abs(sum-total) > 0.002 {
			t.Errorf("seed %d: the parts come to %v s of %v", seed, sum, total)
		}
		if want := productive / total; math.Abs(got.Ratio-want) > 0.02 {
			t.Errorf("seed %d, every %d, probe %v: got %v, want %.4f: %s", seed, h.every, probed, got.Ratio, want, describe(timeline))
		}
	}
}

func TestABatchThatWasHeldUpDoesNotMoveLaterSteps(t *testing.T) {
	h := newHistory().place().train(1, 10)
	h.current().Steps.Add(wire.StepEnds{From: printed, Ends: []wire.StepEnd{{Step: 11, At: h.Now + 60}}})
	h.wait(1).train(12, 20).wait(99).exit().end()
	if got, want := describe(goodput.Judge(h.Run)), "productive 20, finishing 100"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
