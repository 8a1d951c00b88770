package cli

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"ringside/spec"
)

func TestStacksArePrintedWithRankRangesAndNoControlCharacters(t *testing.T) {
	var out strings.Builder
	writeStacks(&out, spec.Stacks{
		Stacks: []spec.StackGroup{
			{WorldRanks: []int{5}, Frames: []spec.StackFrame{{File: "da\x1b[2Jta.py", Line: 88, Function: "next\nbatch"}}},
			{WorldRanks: []int{0, 1, 2, 3, 4, 6, 7, 10}, Frames: []spec.StackFrame{{File: "a.py", Line: 1, Function: "f"}, {File: "b.py", Line: 2, Function: "g"}}},
		},
		Missing: []int{8, 9},
	})
	const want = `rank 5:
  da [2Jta.py:88 in next batch

ranks 0-4, 6-7, 10 (8 in all):
  a.py:1 in f
  b.py:2 in g

No stack from ranks 8-9.
`
	if out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", out.String(), want)
	}
}

func TestAFollowerIsToldOfAHangWhenItComesChangesAndGoes(t *testing.T) {
	hang := func(rank int, evidence string) spec.Cause {
		return spec.Cause{Code: spec.CauseHang, WorldRank: &rank, Probe: true, Evidence: evidence}
	}
	other := spec.Cause{Code: spec.CauseSeriesDropped, Evidence: "full"}
	const warning = "run 1 goes on, with a WARNING: "
	var out strings.Builder
	p := progress{out: &out}
	for i, frame := range []struct {
		state    spec.State
		warnings []spec.Cause
		want     string
	}{
		{spec.Running, []spec.Cause{hang(2, "for\x1b8 s")}, warning + "hang on rank 2: for 8 s"},
		{spec.Running, []spec.Cause{hang(2, "for 20 s")}, ""},
		{spec.Running, []spec.Cause{hang(3, "for 30 s")}, warning + "hang on rank 3: for 30 s"},
		{spec.Running, nil, "run 1 has moved on, so the warning of a hang is withdrawn"},
		{spec.Running, []spec.Cause{other}, warning + "series-dropped: full"},
		{spec.Running, []spec.Cause{other, hang(3, "again")}, warning + "hang on rank 3: again"},
		{spec.Queued, []spec.Cause{other}, ""}, // The ranks were stopped, and did not move on.
	} {
		out.Reset()
		if err := p.show(spec.Run{ID: "1", State: frame.state, Warnings: frame.warnings}); err != nil {
			t.Fatal(err)
		}
		if got := strings.TrimSpace(out.String()); got != frame.want {
			t.Errorf("frame %d prints %q, want %q", i, got, frame.want)
		}
	}
}

func TestRunHasFlagsForTheProbesKeys(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	t.Setenv("RINGSIDE_TOKEN", "unused")
	var out strings.Builder
	code := (&app{stdout: &out, stderr: &out}).run([]string{"run", "--server", server.URL, "--probe=false", "--hang-timeout", "1m", "--", "true"})
	if want := "hang_timeout needs the probe"; code != exitUsage || !strings.Contains(out.String(), want) {
		t.Errorf("got the code %d and %q, want %d and %q", code, out.String(), exitUsage, want)
	}
}

func TestATraceThatWasCutShortIsNoFailure(t *testing.T) {
	var stdout, stderr strings.Builder
	err := (&app{stdout: &stdout, stderr: &stderr}).printProfile("7", spec.Profile{Traces: []spec.Trace{{Artifact: "trace", Error: "it was stopped"}}})
	if err != nil {
		t.Errorf("got the error %v, want none", err)
	}
	if want := "rank 0  trace (it was stopped)\n"; stdout.String() != want {
		t.Errorf("got %q, want %q", stdout.String(), want)
	}
}

func TestAProfileNamesItsTracesAndFailsIfOneIsMissing(t *testing.T) {
	var stdout, stderr strings.Builder
	err := (&app{stdout: &stdout, stderr: &stderr}).printProfile("7", spec.Profile{Folder: "profiles/1-1", Traces: []spec.Trace{
		{WorldRank: 0, Artifact: "profiles/1-1/rank-0.json.gz"},
		{WorldRank: 3, Error: "the script's own\x1bprofiler is on"},
	}})
	if err == nil {
		t.Error("got no error, want the exit code 1")
	}
	if want := "rank 0  profiles/1-1/rank-0.json.gz\nrank 3  FAILED: the script's own profiler is on\n"; stdout.String() != want {
		t.Errorf("got %q, want %q", stdout.String(), want)
	}
	if want := "ringside download 7 profiles/1-1\n"; !strings.Contains(stderr.String(), want) {
		t.Errorf("got %q, want it to have %q", stderr.String(), want)
	}
}
