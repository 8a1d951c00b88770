package cli

import (
	"strings"
	"testing"

	"ringside/spec"
)

func TestAVerdictNamesTheWorldRankAndTheProcessOnlyWhereItDiffers(t *testing.T) {
	for _, test := range []struct {
		process, worldRank *int
		want               string
	}{
		{new(0), new(3), "cause exit rank 3 process 0"},
		{new(0), new(0), "cause exit rank 0"},
		{new(1), nil, "cause exit process 1"},
		{nil, new(3), "cause exit rank 3"},
		{nil, nil, "cause exit"},
	} {
		run := spec.Run{State: spec.Failed, Cause: &spec.Cause{Code: spec.CauseExit, Rank: test.process, WorldRank: test.worldRank}}
		var out strings.Builder
		writeVerdict(&out, run)
		_, fields, _ := strings.Cut(out.String(), "\n")
		if got := strings.Join(strings.Fields(fields), " "); got != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}

func TestAVerdictSaysWhatItsCausePointsAt(t *testing.T) {
	for code, want := range map[string]bool{spec.CauseRDMAUnreachable: true, spec.CauseKilled: false} {
		var out strings.Builder
		writeVerdict(&out, spec.Run{State: spec.Failed, Cause: &spec.Cause{Code: code}})
		text := strings.Join(strings.Fields(out.String()), " ")
		if strings.Contains(text, "points at") != want || want && !strings.Contains(text, "points at the network") {
			t.Errorf("%s gives %q", code, text)
		}
	}
}

func TestAReasonsControlCharactersDoNotReachTheTerminal(t *testing.T) {
	run := spec.Run{ID: "1", State: spec.Queued, Reason: "node-1: a\x1b[2Jfan"}
	const want = "run 1 is queued: node-1: a [2Jfan\n"
	var shown, followed strings.Builder
	writeVerdict(&shown, run)
	if shown.String() != want {
		t.Errorf("the verdict is %q, want %q", shown.String(), want)
	}
	if err := (&progress{out: &followed}).show(run); err != nil {
		t.Fatal(err)
	}
	if followed.String() != want {
		t.Errorf("a follower is told %q, want %q", followed.String(), want)
	}
}
