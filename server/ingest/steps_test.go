package ingest_test

import (
	"fmt"
	"testing"
	"time"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
	"ringside/worker/batcher"
	"ringside/worker/spool"
)

func (j *job) timeline() spec.Timeline {
	return must(store.Get(j.Context(), j.db, func(r store.Reader) (spec.Timeline, error) { return r.Timeline(j.run, j.db.Now()) }))
}

func TestStepsAreTimedByTheirAgeWhateverANodesClockSays(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		must(0, j.db.Write(j.Context(), func(tx *store.Tx) error {
			j.attemptID = "an hour old"
			return tx.AddAttempt(&store.Attempt{ID: j.attemptID, RunID: j.run.ID, Number: 2, PlacedAt: tx.Now.Add(-time.Hour)},
				[]store.Allocation{{AttemptID: j.attemptID, Node: nodeOf(0), State: store.AllocationActive}},
				[]store.Process{{AttemptID: j.attemptID, Node: nodeOf(0), State: spec.RankRunning}})
		}))
		// The node's clock is years behind. It sends ten steps of a minute each, the last of which ended half an hour ago.
		nodesNow := time.Unix(1_000_000_000, 0)
		text := ""
		var stamps []spool.Stamp
		for step := 1; step <= 10; step++ {
			text += fmt.Sprintf("step %d loss 1\n", step)
			stamps = append(stamps, spool.Stamp{End: int64(len(text)), At: nodesNow.Add(time.Duration(step-40) * time.Minute)})
		}
		parser := j.parser(0)
		parser.Add(j.output(0, 0, text), batcher.Process{}, stamps...)
		batch := must(parser.Cut())
		batch.SentAt = wire.MomentOf(nodesNow)
		before := j.db.Now().Time()
		j.server().Batch(j.Context(), nodeOf(0), batch)
		after := j.db.Now().Time()

		spans := j.timeline().Attempts[1].Spans
		if len(spans) != 2 || spans[1].Kind != spec.SpanProductive || spans[1].Seconds < 599.99 || spans[1].Seconds > 600.01 {
			j.Fatalf("got %v, want a start and ten productive minutes", spans)
		}
		if arrived := spans[1].From.Add(40 * time.Minute); arrived.Before(before.Add(-time.Second)) || arrived.After(after.Add(time.Second)) {
			j.Errorf("the steps began at %v, want 40 minutes before %v", spans[1].From, before)
		}
	})
}

func TestStepsThatNoWorkerTimedStillGiveGoodput(t *testing.T) {
	for name, send := range map[string]func(*job){
		"an older worker": func(j *job) {
			j.server().Batch(j.Context(), nodeOf(0), j.batch(j.parser(0), 0, "step 1 loss 2\nstep 2 loss 1\n"))
		},
		"posted": func(j *job) {
			must(0, j.server().Metrics(j.Context(), j.run.ID, []spec.Series{{Name: "reward", Points: []spec.Point{{Step: 1}, {Step: 2}}}}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachDatabase(t, 1, func(j *job) {
				if got := j.timeline().Goodput; got != nil {
					j.Fatalf("before any step, got %+v", got)
				}
				send(j)
				if j.timeline().Goodput == nil {
					j.Error("two steps gave no goodput")
				}
			})
		})
	}
}
