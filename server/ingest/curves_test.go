package ingest_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"ringside/formats/runlog"
	"ringside/server/ingest"
	"ringside/server/stream"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
	"ringside/worker/batcher"
)

// ranksOutput sends what a job's ranks write, through their nodes' parsers.
type ranksOutput struct {
	*job
	server  *ingest.Ingest
	parsers map[int]*batcher.Batcher
}

func (j *job) ranksOutput() *ranksOutput {
	return &ranksOutput{j, j.server(), map[int]*batcher.Batcher{}}
}

func (o *ranksOutput) write(rank int, stream wire.Stream, line string) {
	if o.parsers[rank] == nil {
		o.parsers[rank] = o.parser(rank)
	}
	parser := o.parsers[rank]
	position := wire.Position{Process: rank, Stream: stream, Offset: parser.NextByte(rank, stream)}
	parser.Add(wire.Output{Position: position, Data: []byte(line + "\n")}, batcher.Process{Rank: rank})
	batch := must(parser.Cut())
	batch.Urgent = true
	o.server.Batch(o.Context(), nodeOf(rank), batch)
}

// follower keeps one series as a client of the stream does.
type follower struct {
	cursor       int64
	points       []spec.Point
	replacements int
}

func (f *follower) catchUp(j *job, name string) {
	frames := j.db.Frames(j.run.ID, store.FrameFilter{})
	for {
		page := must(frames.Read(j.Context(), f.cursor))
		if page.Cursor == f.cursor {
			return
		}
		f.cursor = page.Cursor
		for _, frame := range page.Frames {
			var metrics spec.Metrics
			if frame.Type == spec.FrameMetrics {
				must(0, json.Unmarshal(frame.Data, &metrics))
			}
			for _, s := range metrics.Series {
				f.take(s, name)
			}
		}
	}
}

func (f *follower) take(s spec.Series, name string) {
	if s.Name != name {
		return
	}
	if s.Replaces {
		f.points = nil
		f.replacements++
	}
	f.points = append(f.points, s.Points...)
}

func TestACurveHasOneRankAndOneSourceWhoeverComesFirst(t *testing.T) {
	onEachDatabase(t, 3, func(j *job) {
		output, random := j.ranksOutput(), rand.New(rand.NewPCG(1, 2))
		writers := []struct {
			rank   int
			stream wire.Stream
			format string
		}{
			{1, wire.StreamLogged, `{"source": "trainer", "step": %d0, "values": {"train_loss": 1}}`},
			{2, wire.StreamLogged, `{"source": "trainer", "step": %d0, "values": {"train_loss": 2}}`},
			{1, wire.StreamLogged, `{"source": "wandb", "step": %d, "values": {"loss": 3}}`},
			{0, wire.StreamLog, "step %d loss 4"},
			{1, wire.StreamLog, "step %d loss 5"},
		}
		// The worst comes first, and then they take turns at random.
		turns := []int{4, 3, 2, 1, 0}
		for range 2 {
			turns = append(turns, random.Perm(len(writers))...)
		}
		var live, late follower
		steps := map[int]int{}
		for _, turn := range turns {
			steps[turn]++
			output.write(writers[turn].rank, writers[turn].stream, fmt.Sprintf(writers[turn].format, steps[turn]))
			live.catchUp(j, "loss")
		}
		late.catchUp(j, "loss")

		const want = "[{10 1} {20 1} {30 1}]"
		curve := j.series("loss")[0]
		for what, got := range map[string]string{
			"the curve": fmt.Sprint(curve.Points), "a live follower": fmt.Sprint(live.points), "a replay": fmt.Sprint(late.points), "rank 1": j.loss(1),
		} {
			if got != want {
				j.Errorf("%s has %s, want %s", what, got, want)
			}
		}
		if curve.Source != spec.SourceTrainer || *curve.FromRank != 1 {
			j.Errorf("the curve is from %s on rank %d, want trainer on rank 1", curve.Source, *curve.FromRank)
		}
	})
}

func TestALowerRankWithTheSameValuesReplacesNothing(t *testing.T) {
	onEachDatabase(t, 2, func(j *job) {
		output := j.ranksOutput()
		var live follower
		output.write(1, wire.StreamLog, "step 1 loss 3")
		live.catchUp(j, "loss")
		output.write(0, wire.StreamLog, "step 1 loss 3\nstep 2 loss 2")
		output.write(1, wire.StreamLog, "step 2 loss 9\nstep 3 loss 9")
		live.catchUp(j, "loss")
		if got, want := fmt.Sprint(live.points), "[{1 3} {2 2}]"; got != want || live.replacements != 0 {
			j.Errorf("a follower has %s after %d replacements, want %s after none", got, live.replacements, want)
		}
	})
}

func TestACurveThatAReleasedServerBeganGoesOn(t *testing.T) {
	onEachDatabase(t, 2, func(j *job) {
		must(0, j.db.Write(j.Context(), func(tx *store.Tx) error {
			return tx.AppendMetrics(j.run.ID, 1, []spec.Series{{Name: "loss", Points: []spec.Point{{Step: 1, Value: 3}}}})
		}))
		output := j.ranksOutput()
		output.write(1, wire.StreamLog, "step 2 loss 2")
		output.write(0, wire.StreamLog, "step 2 loss 2\nstep 3 loss 1")
		if got, want := j.loss(store.WholeRun), "[{1 3} {2 2} {3 1}]"; got != want {
			j.Errorf("the loss is %s, want %s", got, want)
		}
	})
}

func wideRecord(step, first, count int) string {
	var record strings.Builder
	for i := range count {
		fmt.Fprintf(&record, `, "a%d": %d`, first+i, step)
	}
	return fmt.Sprintf(`{"step": %d%s}`, step, record.String())
}

func TestNamesPastTheLimitAreDroppedWithAWarningButNeverTheLoss(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		output := j.ranksOutput()
		output.write(0, wire.StreamMetrics, wideRecord(1, 0, runlog.MaxSeries))
		if codes := j.warningCodes(); len(codes) != 0 {
			j.Errorf("at the limit the warnings are %v, want none", codes)
		}
		output.write(0, wire.StreamMetrics, `{"step": 2, "a0": 2, "extra": 1, "loss": 1}`)
		if got, want := words(j.series("a0", "a9999", "extra", "loss")), "a0 [{1 1} {2 2}]; a9999 [{1 1}]; loss [{2 1}]"; got != want {
			j.Errorf("got %s, want %s", got, want)
		}
		if codes := j.warningCodes(); !codes[spec.CauseSeriesDropped] {
			j.Errorf("the warnings are %v, want series-dropped", codes)
		}
	})
}

func TestAListingHasTheEndsOfEachSeriesAsOfItsCursor(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		output := j.ranksOutput()
		var cursor int64
		for part := range 3 {
			cursor = read(j, func(r store.Reader) (int64, error) { return r.Cursor(j.run.ID) })
			var lines []string
			for step := range 700 {
				lines = append(lines, wideRecord(1+700*part+step, 0, 2))
			}
			output.write(0, wire.StreamMetrics, strings.Join(lines, "\n"))
		}
		filter := store.MetricFilter{RunID: j.run.ID, ToStep: math.MaxInt64, Until: cursor, MaxPoints: 2}
		got := words(read(j, func(r store.Reader) ([]spec.Series, error) { return r.Metrics(filter) }))
		if want := "a0 [{1 1} {1400 1400}]; a1 [{1 1} {1400 1400}]"; got != want {
			j.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestPostedOverflowsAreCountedAcrossPosts(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		server := j.server()
		post := func(first, count int64, value float64) {
			norms := spec.Series{Name: spec.SeriesGradNorm}
			for step := range count {
				norms.Points = append(norms.Points, spec.Point{Step: first + step, Value: spec.Float(value)})
			}
			must(0, server.Metrics(j.Context(), j.run.ID, []spec.Series{norms}))
		}
		post(1, 40, math.Inf(1))
		post(41, 450, 1)
		post(491, runlog.RoutineOverflows-1, math.Inf(1))
		if codes := j.warningCodes(); len(codes) != 0 {
			j.Errorf("after routine overflows the warnings are %v, want none", codes)
		}
		post(491+runlog.RoutineOverflows, 1, math.NaN())
		if codes := j.warningCodes(); !codes[spec.CauseNonfiniteGradient] {
			j.Errorf("the warnings are %v, want nonfinite-gradient", codes)
		}
	})
}

func TestAPostDeletesNothingThatTheScriptRecorded(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		output := j.ranksOutput()
		post := func(name string, step int64) {
			must(0, output.server.Metrics(j.Context(), j.run.ID, []spec.Series{{Name: name, Points: []spec.Point{{Step: step, Value: 9}}}}))
		}
		post("b", 1)
		output.write(0, wire.StreamMetrics, `{"step": 2, "a": 1, "b": 1, "loss": 1}`)
		post("a", 3)
		post("mean_loss", 3)
		output.write(0, wire.StreamMetrics, `{"step": 4, "a": 1, "loss": 1}`)
		output.write(0, wire.StreamLogged, `{"source": "wandb", "step": 100, "values": {"a": 5}}`)
		if got, want := words(j.series("a", "b", "loss")), "a [{2 1} {3 9} {4 1}]; b [{1 9} {2 1}]; loss [{2 1} {4 1}]"; got != want {
			j.Errorf("got %s, want %s", got, want)
		}
	})
}

// followWhilePrinting gives the loss that one connection gets, frame by frame, while ranks print in turn.
// Each turn is a rank's number and the losses of its next steps, or "recorded" for a record of step 1.
// An exclamation mark stands for a replacement.
func followWhilePrinting(j *job, turns ...string) (got string) {
	output, steps := j.ranksOutput(), map[int]int{}
	printNext := func() {
		if turns[0] == "recorded" {
			output.write(0, wire.StreamMetrics, `{"step": 1, "loss": 9}`)
			turns[0] = "0"
		}
		rank := int(turns[0][0] - '0')
		text := ""
		for _, loss := range strings.Fields(turns[0])[1:] {
			steps[rank]++
			text += fmt.Sprintln("step", steps[rank], "loss", loss)
		}
		output.write(rank, wire.StreamLog, text)
		turns = turns[1:]
	}
	turns = append(turns, "0") // Its empty line comes after all the points.
	printNext()
	done := errors.New("all turns are taken")
	err := stream.NewHub(j.db).Follow(j.Context(), stream.Request{Stream: j.run.ID}, func(text []byte) error {
		var frame struct {
			Type spec.FrameType
			Data spec.Metrics
		}
		must(0, json.Unmarshal(text, &frame))
		for _, s := range frame.Data.Series {
			if s.Replaces {
				got += "!"
			}
			got += fmt.Sprint(s.Points)
		}
		if frame.Type != spec.FrameLog {
			return nil
		}
		if len(turns) == 0 {
			return done
		}
		printNext()
		return nil
	})
	if !errors.Is(err, done) {
		j.Fatal(err)
	}
	return got
}

func TestAFollowerGetsNoPointTwiceWhileALowerRankCatchesUp(t *testing.T) {
	onEachDatabase(t, 3, func(j *job) {
		got := followWhilePrinting(j, "2 9 8 7", "1 9 8", "0 9", "0 8", "0 7 6", "0 5")
		if want := "[{1 9} {2 8} {3 7}][{4 6}][{5 5}]"; got != want {
			j.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestAFollowerGetsTheWholeCurveOnceALowerRankDiffers(t *testing.T) {
	onEachDatabase(t, 2, func(j *job) {
		got := followWhilePrinting(j, "1 9 8 7", "0 9", "0 2", "0 1")
		if want := "[{1 9} {2 8} {3 7}]![{1 9} {2 2}][{3 1}]"; got != want {
			j.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestAFollowerIsToldAtOnceOfABetterSourceThatStartsAlike(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		got := followWhilePrinting(j, "0 9 8 7", "recorded")
		if want := "[{1 9} {2 8} {3 7}]![{1 9}]"; got != want {
			j.Errorf("got %s, want %s", got, want)
		}
	})
}
