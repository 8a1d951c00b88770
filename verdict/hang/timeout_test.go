package hang_test

import (
	"testing"

	"ringside/spec"
	"ringside/verdict/hang"
	"ringside/verdict/ranks"
	"ringside/wire"
)

func TestACallMadeAfterTheOthersTimedOutIsNoMismatch(t *testing.T) {
	endedIn := func(worldRank int, name string, waited float32) ranks.Rank {
		position := wire.GroupPosition{Group: "world", Size: 3, Issued: 5, Completed: 4, Calls: []wire.Call{{Number: 5, Name: name}}}
		return ranks.Rank{RankReport: wire.RankReport{WorldRank: worldRank, WorldSize: 3, Liveness: wire.Gone,
			Ending: wire.EndedInCall, WaitedSeconds: waited, Groups: []wire.GroupPosition{position}}}
	}
	for waited, want := range map[float32]string{0: spec.CauseHang, 59: spec.CauseCollectiveMismatch} {
		all := []ranks.Rank{endedIn(0, "all_reduce", 60), endedIn(1, "broadcast", waited), endedIn(2, "all_reduce", 60)}
		got := hang.JudgeTimeout(ranks.Snapshot{Ranks: all, Final: true})
		if got == nil || got.Cause.Code != want || got.Cause.WorldRank == nil || *got.Cause.WorldRank != 1 {
			t.Errorf("rank 1 waited %v s: got %+v, want %s on rank 1", waited, got, want)
		}
	}
}
