package ingest_test

import (
	"fmt"
	"math"
	"testing"

	"ringside/scheduler/lifecycle"
	"ringside/scheduler/placement"
	"ringside/server/ingest"
	"ringside/server/results"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
	"ringside/worker/batcher"
)

// addProbeLine gives a parser two steps of rank 0, as the run's lr and as the rank's own step_time. Their value is the counter.
func addProbeLine(parser *batcher.Batcher, counter, first int) {
	line := fmt.Appendf(nil, `{"counter": %d, "steps": [%d, %d], "run": {"lr": [%[1]d, %[1]d]}, "own": {"step_time": [null, %[1]d]}}`+"\n", counter, first, first+1)
	position := wire.Position{Stream: wire.StreamProbe, Offset: parser.NextByte(0, wire.StreamProbe)}
	parser.Add(wire.Output{Position: position, Data: line}, batcher.Process{})
}

// curve reads one series, with its attempts joined.
func (j *job) curve(name string, rank, attempt int) []spec.Point {
	filter := store.MetricFilter{RunID: j.run.ID, Names: []string{name}, Rank: &rank, Attempt: attempt, ToStep: math.MaxInt64, Until: math.MaxInt64}
	return results.Join(must(results.Series(j.Context(), j.db, filter)), 0)[0].Points
}

func (j *job) warningCodes() map[string]bool {
	codes := map[string]bool{}
	for _, fact := range j.facts() {
		codes[must(fact.Decode()).Warnings[0].Code] = true
	}
	return codes
}

func TestTheProbesValuesNeverPushOutTheScripts(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		server := ingest.New(j.db, 600, discard) // Ten steps of the script fit, at about 50 bytes each.
		parser := j.parser(0)
		for step := range 10 {
			for i := range 4 {
				addProbeLine(parser, 1, 8*step+2*i+1)
			}
			server.Batch(j.Context(), "n0", j.batch(parser, 0, fmt.Sprintf("step %d loss 1\n", step)))
		}
		if got := j.curve("loss", 0, 0); len(got) != 10 {
			j.Errorf("the rank's loss is %v, want all 10 steps", got)
		}
		if got := j.curve("step_time", 0, 0); len(got) == 40 || got[0].Step != 2 || got[len(got)-1].Step != 80 {
			j.Errorf("the rank's step_time is %v, want its ends without its middle", got)
		}
		if got := j.warningCodes(); len(got) != 1 || !got["probe-series-dropped"] {
			j.Errorf("the warnings are %v, want only the probe's", got)
		}

		for step := 10; step < 15; step++ {
			server.Batch(j.Context(), "n0", j.batch(parser, 0, fmt.Sprintf("step %d loss 1\n", step)))
		}
		if got := j.warningCodes(); len(got) != 2 || !got[spec.CauseSeriesDropped] {
			j.Errorf("once the script's values pass their quota too, the warnings are %v, want both", got)
		}
	})
}

func TestTheProbesStepsGoOnWhenAProcessCountsAgain(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		parser := j.parser(0)
		type line struct{ counter, first int }
		for _, batch := range [][]line{
			{{1, 1}},
			{{1, 3}, {2, 1}}, // a restart within a batch
			{{2, 3}},
			{{3, 1}}, // and between two
		} {
			for _, l := range batch {
				addProbeLine(parser, l.counter, l.first)
			}
			j.server().Batch(j.Context(), "n0", must(parser.Cut()))
		}
		if got, want := fmt.Sprint(j.curve("lr", store.WholeRun, 0)), "[{1 1} {2 1} {3 1} {4 1} {5 2} {6 2} {7 2} {8 2} {9 3} {10 3}]"; got != want {
			j.Errorf("lr is %s, want %s", got, want)
		}
		if got, want := fmt.Sprint(j.curve("step_time", 0, 0)), "[{2 1} {4 1} {6 2} {8 2} {10 3}]"; got != want {
			j.Errorf("the rank's step_time is %s, want %s", got, want)
		}
	})
}

func TestProcessesThatCountAtOnceLoseNoneOfTheProbesPoints(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		parser := j.parser(0)
		for turn := range 6 {
			addProbeLine(parser, 1+turn%2, 1+turn/2*2)
			j.server().Batch(j.Context(), "n0", must(parser.Cut()))
		}
		if got := j.curve("lr", store.WholeRun, 0); len(got) != 12 || got[11].Step != 12 {
			j.Errorf("lr is %v, want the steps 1 to 12", got)
		}
		if got := j.curve("step_time", 0, 0); len(got) != 6 {
			j.Errorf("the rank's step_time is %v, want 6 points", got)
		}
	})
}

func TestTheProbesStepsGoOnInALaterAttempt(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		for attempt := 1; attempt <= 2; attempt++ {
			if attempt > 1 {
				j.startAgain()
			}
			parser := j.parser(0)
			addProbeLine(parser, attempt, 1)
			j.server().Batch(j.Context(), "n0", must(parser.Cut()))
		}
		if got, want := fmt.Sprint(j.curve("lr", store.WholeRun, 0)), "[{1 1} {2 1} {3 2} {4 2}]"; got != want {
			j.Errorf("lr is %s, want %s", got, want)
		}
		for attempt, want := range []string{"[{2 1} {4 2}]", "[{2 1}]", "[{4 2}]"} {
			if got := fmt.Sprint(j.curve("step_time", 0, attempt)); got != want {
				j.Errorf("with attempt=%d, the rank's step_time is %s, want %s", attempt, got, want)
			}
		}
	})
}

func (j *job) startAgain() {
	where := lifecycle.Placement{Device: spec.DeviceCPU, Allocations: []placement.Allocation{{Node: "n0", Slots: []int{0}}}}
	must(0, j.db.Write(j.Context(), func(tx *store.Tx) error {
		must(0, tx.SetAllocationState(store.Allocation{AttemptID: j.attemptID, Node: "n0"}, store.AllocationDone))
		j.run.State = spec.Queued
		must(0, lifecycle.Start(tx, j.run, where))
		j.attemptID = must(tx.AttemptOf(j.run.ID, j.run.Attempt)).ID
		return nil
	}))
}
