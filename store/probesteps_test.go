package store

import (
	"errors"
	"fmt"
	"math"
	"testing"

	"ringside/internal/testenv/testdb"
	"ringside/spec"
)

func TestTheProbesValuesHaveObjectsOfTheirOwnThatAreBackedUpAndDeleted(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := openWithFolder(t, testdb.SQLite(t), dir)
	run := &Run{Kind: spec.KindCommand, State: spec.Succeeded}
	must(t, s.Write(t.Context(), func(tx *Tx) error { return tx.AddRun(run) }))
	packed, err := s.PackSegments(t.Context(), run.ID, 1, nil,
		[]Piece{{Data: []byte(`[{"name": "loss", "points": [[1, 7]]}]`)}},
		[]Piece{{Data: []byte(`[{"name": "step_time", "points": [[2, 3]]}]`)}})
	must(t, err)
	must(t, s.WriteOutput(t.Context(), run.ID, func(tx *Tx) error {
		_, ofScript := tx.AddValues(packed, DefaultRunLogQuota)
		_, ofProbe := tx.AddProbeValues(packed, DefaultRunLogQuota)
		return errors.Join(ofScript, ofProbe)
	}))
	wantObjects(t, dir, 2)

	backup := openAt(t, testdb.SQLite(t))
	must(t, s.CopyWithObjectsTo(t.Context(), backup))
	deleteAndSweep(t, s, storedRun{id: run.ID})
	wantObjects(t, dir, 0)

	must(t, useFolder(t, backup, ""))
	list, err := backup.RankValues(t.Context(), MetricFilter{RunID: run.ID, Rank: new(0), ToStep: math.MaxInt64, Until: math.MaxInt64})
	must(t, err)
	var got string
	for _, series := range list {
		got += fmt.Sprintln(series.Name, series.Probe, series.Points)
	}
	if want := "loss false [{1 7}]\nstep_time true [{2 3}]\n"; got != want {
		t.Errorf("the backup has %q, want %q", got, want)
	}
}
