package cli

import (
	"strings"
	"testing"

	"ringside/spec"
)

func TestAVerdictNamesTheWorldRankAndTheProcessOnlyWhereItDiffers(t *testing.T) {
	for _, test := range []struct {
		launch             string
		process, worldRank *int
		want               string
	}{
		{spec.LaunchPerNode, new(0), new(3), "cause exit rank 3 process 0"},
		{spec.LaunchPerNode, new(0), new(0), "cause exit rank 0"},
		{spec.LaunchPerNode, new(1), nil, "cause exit process 1"},
		{spec.LaunchPerRank, new(1), nil, "cause exit rank 1"},
		{spec.LaunchPerRank, nil, nil, "cause exit"},
	} {
		run := spec.Run{State: spec.Failed, Cause: &spec.Cause{Code: spec.CauseExit, Rank: test.process, WorldRank: test.worldRank}}
		run.Spec.Launch = test.launch
		var out strings.Builder
		writeVerdict(&out, run)
		_, fields, _ := strings.Cut(out.String(), "\n")
		if got := strings.Join(strings.Fields(fields), " "); got != test.want {
			t.Errorf("under %s: got %q, want %q", test.launch, got, test.want)
		}
	}
}
