package lifecycle_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ringside/internal/testenv/testdb"
	"ringside/scheduler/lifecycle"
	"ringside/scheduler/placement"
	"ringside/server/ingest"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

func TestASnapshotIsGivenUpOnlyIfTheRanksCouldNotTrainFromIt(t *testing.T) {
	t.Parallel()
	for steps, wantFallback := range map[int64]bool{1: true, 10: false} {
		t.Run(fmt.Sprint(steps, " steps"), func(t *testing.T) {
			h := newLeader(t, testdb.SQLite(t))
			h.goRun()
			files := ingest.New(h.Store, store.DefaultRunLogQuota, discard)
			a := h.start(command, "max_restarts: 1")
			blob := must(files.StageFile(t.Context(), a.id, a.node, 1, strings.NewReader("weights")))
			must(0, files.SaveSnapshot(t.Context(), a.id, a.node, wire.Snapshot{Files: []wire.SnapshotFile{{Name: "model", Ref: spec.Path(blob.Ref)}}}))
			h.exit(a, 1) // without passing on its files
			run := h.await(a, "its restart", func(run *store.Run) bool { return run.State == spec.Queued })

			h.write(func(tx *store.Tx) error {
				return lifecycle.Start(tx, run, lifecycle.Placement{Device: spec.DeviceCPU, Allocations: []placement.Allocation{{Node: a.node, Slots: []int{0}}}})
			})
			a.id = must(h.Assignment(t.Context(), a.node)).Allocations[0].AttemptID
			var ends wire.StepEnds
			for step := range steps {
				ends.Ends = append(ends.Ends, wire.StepEnd{Step: step + 1, At: h.Store.Now().Moment() + float64(step)})
			}
			h.write(func(tx *store.Tx) error { return tx.AddStepTimes(a.id, []wire.StepEnds{ends}, nil) })
			must(0, files.EndKeeping(t.Context(), a.id, a.node, wire.KeptEnd{}))
			h.exit(a, 1)

			run = h.await(a, "the verdict", func(run *store.Run) bool { return run.State == spec.Queued || run.State.Ended() })
			fellBack := slices.ContainsFunc(run.Warnings, func(c spec.Cause) bool { return c.Code == spec.CausePartialFiles })
			if fellBack != wantFallback {
				t.Errorf("the run is %s (%s), want a fallback: %v", run.State, run.Reason, wantFallback)
			}
		})
	}
}
