package ingest_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ringside/scheduler/lifecycle"
	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

func (j *job) stage(round int64, content string) spec.Path {
	return spec.Path(must(j.server().StageFile(j.Context(), j.attemptID, "n0", round, strings.NewReader(content))).Ref)
}

func (j *job) snapshot(round int64, files map[string]string) {
	var snapshot wire.Snapshot
	for name, content := range files {
		snapshot.Files = append(snapshot.Files, wire.SnapshotFile{Name: name, Ref: j.stage(round, content)})
	}
	must(0, j.server().SaveSnapshot(j.Context(), j.attemptID, "n0", snapshot))
}

func (j *job) keep(name, content string) {
	must(0, j.server().KeepFile(j.Context(), j.attemptID, "n0", 0, name, wire.FileInfo{}, strings.NewReader(content)))
}

// endAttempt does to the files what the verdict on the attempt does.
func (j *job) endAttempt() {
	must(0, j.db.Write(j.Context(), func(tx *store.Tx) error {
		attempt := must(tx.Attempt(j.attemptID))
		attempt.EndedAt = &tx.Now
		must(0, tx.SaveAttempt(attempt))
		return tx.SettleSnapshots(attempt, false)
	}))
}

func (j *job) content(ref string) string {
	return string(must(io.ReadAll(must(j.db.OpenBlob(j.Context(), ref)))))
}

// wantFiles compares the run's artifacts, and the files that its second attempt gets.
func (j *job) wantFiles(artifacts, overlay map[string]string) {
	j.Helper()
	must(0, j.db.Tidy(j.Context()))
	listed := must(store.Get(j.Context(), j.db, func(r store.Reader) ([]spec.Artifact, error) { return r.Artifacts(j.run.ID, "", 100) }))
	got := map[string]string{}
	for _, artifact := range listed {
		got[artifact.Name] = j.content(artifact.Ref)
	}
	if diff := cmp.Diff(artifacts, got); diff != "" {
		j.Errorf("the artifacts differ (-want +got):\n%s", diff)
	}
	laid := must(store.Get(j.Context(), j.db, func(r store.Reader) ([]wire.KeptFile, error) {
		return r.Overlay(&store.Attempt{RunID: j.run.ID, Number: 2}, &store.Allocation{}, 0)
	}))
	got = map[string]string{}
	for _, file := range laid {
		got[file.Name] = j.content(string(file.Ref))
	}
	if diff := cmp.Diff(overlay, got); diff != "" {
		j.Errorf("the next attempt's files differ (-want +got):\n%s", diff)
	}
}

func TestALostNodesLastSnapshotIsPassedOnUntilItsLastFilesArriveInTime(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		rotated := j.stage(1, "step 1")
		j.snapshot(1, map[string]string{"step-1": "step 1", "latest": "1"})
		j.snapshot(2, map[string]string{"step-2": "step 2", "latest": "2", "bad\nname": "x"})
		abandoned := j.stage(3, "step 3")
		j.stage(4, "step 4")
		j.wantFiles(map[string]string{}, map[string]string{})
		for _, ref := range []spec.Path{rotated, abandoned} {
			err := j.server().SaveSnapshot(j.Context(), j.attemptID, "n0", wire.Snapshot{Files: []wire.SnapshotFile{{Name: "x", Ref: ref}}})
			if !errors.Is(err, store.ErrConflict) {
				j.Errorf("a snapshot with a blob that was let go gave %v, want a conflict", err)
			}
		}

		j.keep("latest", "5") // the node is lost in the middle of its last upload
		j.endAttempt()
		j.wantFiles(map[string]string{"workdir/latest": "5", "n0/workdir/latest": "2", "workdir/step-2": "step 2"}, map[string]string{"latest": "2", "step-2": "step 2"})
		if err := j.server().SaveSnapshot(j.Context(), j.attemptID, "n0", wire.Snapshot{}); !errors.Is(err, store.ErrAttemptEnded) {
			j.Errorf("a snapshot after the attempt's end gave %v", err)
		}

		j.keep("step-5", "step 5")
		must(0, j.server().EndKeeping(j.Context(), j.attemptID, "n0", wire.KeptEnd{}))
		j.wantFiles(map[string]string{"workdir/latest": "5", "workdir/step-5": "step 5"}, map[string]string{"latest": "5", "step-5": "step 5"})
	})
}

func TestASnapshotOutlastsFilesThatArriveLateAndCanBeWithdrawn(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		j.snapshot(1, map[string]string{"model": "saved"})
		j.endAttempt()
		must(0, j.db.Write(j.Context(), func(tx *store.Tx) error {
			process := must(tx.AllocationProcesses(*must(tx.Allocation(j.attemptID, "n0"))))[0]
			process.PID = 1
			must(0, tx.SaveProcess(&process))
			where := lifecycle.Placement{Device: spec.DeviceCPU, Allocations: []placement.Allocation{{Node: "n0", Slots: []int{1}}}}
			return lifecycle.Start(tx, must(tx.Run(j.run.ID)), where)
		}))
		j.keep("model", "late")
		if err := j.server().EndKeeping(j.Context(), j.attemptID, "n0", wire.KeptEnd{}); !errors.Is(err, store.ErrAttemptEnded) {
			j.Errorf("passing on files after the restart gave %v", err)
		}
		artifacts := map[string]string{"workdir/model": "late", "n0/workdir/model": "saved"}
		j.wantFiles(artifacts, map[string]string{"model": "saved"})

		must(0, j.db.Write(j.Context(), func(tx *store.Tx) error {
			_, err := tx.WithdrawPartial(j.run.ID, 1)
			return err
		}))
		j.wantFiles(artifacts, map[string]string{})
	})
}

func TestTheSnapshotOfANodeThatEndsWellLeavesNothingBehind(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		j.snapshot(1, map[string]string{"rotated": "old", "model": "weights"})
		rotated := j.stage(1, "old")
		must(0, j.server().KeepStaged(j.Context(), j.attemptID, "n0", wire.SnapshotFile{Name: "model", Ref: j.stage(1, "weights")}))
		must(0, j.server().EndKeeping(j.Context(), j.attemptID, "n0", wire.KeptEnd{}))
		j.endAttempt()
		j.wantFiles(map[string]string{"workdir/model": "weights"}, map[string]string{"model": "weights"})
		if _, err := j.db.OpenBlob(j.Context(), string(rotated)); !errors.Is(err, store.ErrNotFound) {
			j.Errorf("opening the rotated file gave %v, want it gone", err)
		}
	})
}
