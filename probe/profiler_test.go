package probe_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ringside/wire"
)

func TestProfilesAreRecordedWhenAskedFor(t *testing.T) {
	withEachPython(t, func(t *testing.T, python string) {
		run := observe(t, python, "record_profile.py")
		got := decodeLines[wire.ProfileProgress](t, run.stdout)
		if strings.Contains(got[1].Error, "too old") && strings.HasSuffix(t.Name(), "/old") {
			return
		}
		last := slices.MaxFunc(run.states, func(a, b wire.ProbeState) int { return cmp.Compare(a.Step, b.Step) })
		got = append(got, *last.Profile)
		for i := range got {
			got[i].Error, _, _ = strings.Cut(got[i].Error, ":")
		}
		want := []wire.ProfileProgress{
			{}, // It was for another rank.
			{Number: 2, Artifact: "profiles/2/rank-0.json.gz"},
			{Number: 3, Error: "the script's own profiler is on"},
			{Number: 4, Error: "the script's own profiler is on"},
			{Number: 5, Error: "the script started its own profiler"},
			{Number: 5, Error: "the script started its own profiler"}, // A later process does not record it again.
			{Number: 6, Error: "NotADirectoryError"},
			{Number: 7, Artifact: "profiles/7/rank-0.json.gz", Error: "it was stopped after 0 s, with 1 of 100 steps"}, // An evaluation began.
			{Number: 8, Artifact: "profiles/8/rank-0.json.gz"},                                                         // The script ended first.
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
		if passes := backwardPassesIn(t, filepath.Join(run.folder, want[1].Artifact)); passes != 3 {
			t.Errorf("the trace has %d backward passes, want 3", passes)
		}
		if files, _ := filepath.Glob(filepath.Join(run.folder, "profiles", "*", "*")); len(files) != 3 {
			t.Errorf("got the files %v, want only the three traces", files)
		}
		counters := map[int64]bool{}
		for _, line := range run.steps {
			counters[line.Counter] = true
		}
		if len(counters) != 2 {
			t.Errorf("the steps have the counters %v, want one for each of the two processes", counters)
		}
		if len(run.stderr) > 0 {
			t.Errorf("it printed %s", run.stderr)
		}
	})
}

func backwardPassesIn(t *testing.T, path string) int {
	t.Helper()
	reader, err := gzip.NewReader(bytes.NewReader(contentsOf(t, path)))
	if err != nil {
		t.Fatal(err)
	}
	text, err := io.ReadAll(reader)
	if err != nil {
		t.Fatal(err)
	}
	var trace struct{ TraceEvents []struct{ Name, Ph string } }
	// A PyTorch that was built without Kineto writes the format's other form, a bare list.
	if json.Unmarshal(text, &trace.TraceEvents) != nil {
		if err := json.Unmarshal(text, &trace); err != nil {
			t.Fatal(err)
		}
	}
	passes := 0
	for _, event := range trace.TraceEvents {
		if event.Name == "SumBackward0" && event.Ph == "X" {
			passes++
		}
	}
	return passes
}
