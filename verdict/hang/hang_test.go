package hang

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

	"ringside/spec"
	"ringside/verdict/ranks"
	"ringside/wire"
)

const nobody = -1

func nameOf(verdict *Verdict) int {
	if verdict == nil || verdict.Cause.WorldRank == nil {
		return nobody
	}
	return *verdict.Cause.WorldRank
}

// wantVerdict takes an empty code for no verdict.
func wantVerdict(t testing.TB, got *Verdict, code string, worldRank int, evidence string) {
	t.Helper()
	switch {
	case got == nil && code == "":
	case got == nil:
		t.Errorf("got no verdict, want %s of rank %d", code, worldRank)
	case got.Cause.Code != code || nameOf(got) != worldRank:
		t.Errorf("got %s of rank %d (%s), want %q of rank %d", got.Cause.Code, nameOf(got), got.Cause.Evidence, code, worldRank)
	case !strings.Contains(got.Cause.Evidence, evidence):
		t.Errorf("got the evidence %q, want it to have %q", got.Cause.Evidence, evidence)
	}
}

// world makes a rank of each letter, all in one group. They have stood still for 14 s.
//
//	w  waits in all_reduce 4,061     b  is busy before it       m  is before it, and moving
//	o  waits in barrier 4,061        z  has another size        l  is still in all_reduce 4,060
//	p  spins before it               s  is stopped before it    S  is stopped in it
//	g  is gone before it             G  is gone after waiting   e  ended normally before it
//	x  raised an error before it     f  failed in it at once    A  was aborted in it, with another size
//	i  waits in init_process_group   ?  has not reported        ~  is b, on a node that is silent
func world(letters string) ranks.Snapshot {
	var snapshot ranks.Snapshot
	for i, letter := range letters {
		r := ranks.Rank{Node: "node-2", RankReport: wire.RankReport{WorldRank: i, WorldSize: len(letters), Step: 812, StillSeconds: 14, Process: new(1)}}
		r.Frames = []spec.StackFrame{{File: "/lib/queue.py", Line: 5, Function: "get", Library: true}, {File: "/code/data.py", Line: 88, Function: "next_batch"}}
		position := wire.GroupPosition{Group: "world", Size: len(letters), Issued: 4060}
		call := wire.Call{Number: 4061, Name: "all_reduce", Shape: "1 float32"}
		switch letter {
		case '?':
			continue
		case '~':
			r.Age = time.Minute
		case 'm':
			r.StillSeconds = 1
		case 'o':
			call = wire.Call{Number: 4061, Name: "barrier"}
		case 'z', 'A':
			call.Shape = "3 float32"
		case 'l':
			call.Number--
		}
		if strings.ContainsRune("wozlSGf", letter) {
			position.Issued = call.Number
			position.Calls = []wire.Call{call}
			r.Waiting = true
		}
		if r.Waiting && letter != 'f' {
			r.WaitedSeconds = 14
		}
		if letter == 'A' {
			position.Last = []wire.Call{call}
		}
		r.Liveness = map[rune]wire.Liveness{'p': wire.Spinning, 's': wire.Stopped, 'S': wire.Stopped}[letter]
		if strings.ContainsRune("gGexfA", letter) {
			r.Liveness = wire.Gone
		}
		r.Ending = map[rune]wire.Ending{'e': wire.EndedNormally, 'x': wire.EndedInError, 'f': wire.EndedInCall}[letter]
		r.Groups = []wire.GroupPosition{position}
		if letter == 'i' {
			r.Groups = nil
			r.Step = 0
			r.Waiting = true
			r.Frames = []spec.StackFrame{{File: "/torch/distributed/distributed_c10d.py", Function: "init_process_group", Library: true}}
		}
		snapshot.Ranks = append(snapshot.Ranks, r)
	}
	return snapshot
}

type expectation struct {
	code      string
	worldRank int
	evidence  string
}

const (
	hung       = spec.CauseHang
	mismatched = spec.CauseCollectiveMismatch
)

func TestALiveAttemptGetsAVerdictThatStatesTheFacts(t *testing.T) {
	for letters, want := range map[string]expectation{
		"wwwwwbww": {hung, 5, "7 ranks wait in all_reduce 4,061; rank 5 has been at data.py:88 in next_batch for 14 s"},
		"wp":       {hung, 1, "1 rank waits in all_reduce 4,061; rank 1 has been spinning with the GIL for 14 s at data.py:88"},
		"wsw":      {hung, 1, "rank 1 has been stopped for 14 s"},
		"wSw":      {hung, 1, "2 ranks wait in all_reduce 4,061; rank 1 has been stopped"},
		"wew":      {hung, 1, "rank 1 has ended after step 812"},
		"wGb":      {hung, 2, ""},
		"wSb":      {hung, 2, ""},
		"wlw":      {hung, 1, "rank 1 has been in all_reduce 4,060"},
		"iib":      {hung, 2, "2 ranks wait in init_process_group"},
		"www":      {hung, nobody, "all 3 ranks have waited in all_reduce 4,061 for 14 s; the network is suspect"},
		"wGw":      {hung, nobody, "the network is suspect"},
		"wbb":      {hung, nobody, "rank 1 has been at data.py:88 in next_batch for 14 s; rank 2 has been"},
		"wbbbbb":   {hung, nobody, "they also wait for 2 more ranks"},
		"w?w":      {hung, nobody, "rank 1 has not reported"},
		"w?b":      {hung, nobody, "rank 1 has not reported"},
		"i?i":      {hung, nobody, "rank 1 has not reported"},
		"w~w":      {hung, nobody, "node-2 has not reported for 60 s"},
		"wow":      {mismatched, 1, "in collective 4,061, rank 1 called barrier at data.py:88 in next_batch, but 2 ranks called all_reduce on 1 float32"},
		"zww":      {mismatched, 0, "rank 0 called all_reduce on 3 float32"},
		"wo":       {mismatched, nobody, ""},
		"wwoo":     {mismatched, nobody, ""},
		"wwwwoz":   {mismatched, nobody, ""},
		"wwobbb":   {mismatched, nobody, ""},
		"bbb":      {},
		"bpb":      {},
		"beb":      {},
		"wmw":      {},
		"GbG":      {},
		"iii":      {},
		"":         {},
	} {
		t.Run(letters, func(t *testing.T) {
			wantVerdict(t, Judge(world(letters), leastPatience), want.code, want.worldRank, want.evidence)
		})
	}
}

func TestAHangPointsAtTheNetworkOnlyIfNoRankIsMissing(t *testing.T) {
	for letters, want := range map[string]spec.Origin{"www": spec.OriginNetwork, "wbw": spec.OriginNone, "w?w": spec.OriginNone} {
		if got := Judge(world(letters), leastPatience).Cause.Origin(); got != want {
			t.Errorf("%s points at %s, want %s", letters, got, want)
		}
	}
}

func TestTheEndOfAnAttemptIsAHangOnlyIfRanksHadWaited(t *testing.T) {
	for letters, want := range map[string]expectation{
		"GgG":  {hung, 1, "2 ranks waited in all_reduce 4,061; rank 1 did not come, and was last seen at data.py:88 in next_batch"},
		"GGG":  {hung, nobody, "the network is suspect"},
		"feg":  {hung, 1, "rank 1 has ended after step 812 without making a call"},
		"fAfg": {mismatched, 1, "rank 1 called all_reduce on 3 float32, but 2 ranks called"},
		"fxf":  {},
		"GxG":  {},
		"fgf":  {},
		"fee":  {},
		"fff":  {},
		"ggg":  {},
		"eee":  {},
	} {
		t.Run(letters, func(t *testing.T) {
			snapshot := world(letters)
			snapshot.Final = true
			wantVerdict(t, Judge(snapshot, 0), want.code, want.worldRank, want.evidence)
		})
	}
}

func TestAVerdictNamesTheProcessAndTheNodeAndKnowsTheWait(t *testing.T) {
	if early := Judge(world("wb"), 15*time.Second); early != nil {
		t.Errorf("got %+v before the patience was up", early)
	}
	got := Judge(world("wb"), 14*time.Second)
	if got == nil || got.Waited != 14*time.Second || got.Cause.Node != "node-2" || got.Cause.Rank == nil || *got.Cause.Rank != 1 {
		t.Errorf("got %+v, want process 1 on node-2 after 14 s", got)
	}
}

func TestARankWhosePythonIsSlowToExitHasEnded(t *testing.T) {
	snapshot := world("wew")
	snapshot.Ranks[1].Liveness = wire.Spinning
	wantVerdict(t, Judge(snapshot, leastPatience), hung, 1, "rank 1 has ended")
}

func TestASizeThatDiffersCountsWhileAnyMemberIsStillInThatCollective(t *testing.T) {
	for letters, want := range map[string]expectation{"wwl": {mismatched, 0, "in collective 4,060"}, "wwb": {hung, 2, ""}} {
		snapshot := world(letters)
		for i, shape := range []string{"3 float32", "1 float32", "1 float32"} {
			snapshot.Ranks[i].Groups[0].Last = []wire.Call{{Number: 4060, Name: "all_reduce", Shape: shape}}
		}
		wantVerdict(t, Judge(snapshot, leastPatience), want.code, want.worldRank, want.evidence)
	}
}

func TestNobodyIsNamedWhileProcessesShareAWorldRank(t *testing.T) {
	for _, letters := range []string{"wwb", "wwo"} {
		snapshot := world(letters)
		snapshot.Ranks = append(snapshot.Ranks, snapshot.Ranks[0])
		wantVerdict(t, Judge(snapshot, leastPatience), hung, nobody, "the same world rank")
	}
}

func TestAProcessThatWasRestartedOnAnotherNodeDoesNotCount(t *testing.T) {
	snapshot := world("wwb")
	snapshot.Ranks = append(snapshot.Ranks, world("gbb").Ranks[0])
	wantVerdict(t, Judge(snapshot, leastPatience), hung, 2, "")
}

func TestCountsThatASilentProbeLeftBehindMakeNobodyWait(t *testing.T) {
	snapshot := world("bpb")
	for _, i := range []int{0, 2} {
		snapshot.Ranks[i].Groups[0].Unconfirmed = true
		snapshot.Ranks[i].Groups[0].Issued += 5
	}
	wantVerdict(t, Judge(snapshot, leastPatience), "", nobody, "")

	snapshot.Ranks[0].Waiting = true
	snapshot.Ranks[2].Waiting = true
	wantVerdict(t, Judge(snapshot, leastPatience), hung, 1, "")
}

func TestSampledRanksAreJudgedByTheirStacks(t *testing.T) {
	// A letter is a stack, and a capital one waits in a collective. z may be waiting for its GPU.
	for letters, want := range map[string]expectation{
		"Ab":   {hung, 1, "1 rank waits in A; rank 1 has been at job.py:1 in b for 14 s"},
		"aaba": {},
		"zza":  {},
		"AA":   {hung, nobody, "the network is suspect"},
		"Abc":  {hung, nobody, ""},
		"aaa":  {},
		"ab":   {},
		"aaz":  {},
		"Az":   {},
	} {
		t.Run(letters, func(t *testing.T) {
			var snapshot ranks.Snapshot
			for i, letter := range strings.Split(letters, "") {
				snapshot.Ranks = append(snapshot.Ranks, ranks.Rank{
					RankReport: wire.RankReport{WorldRank: i, StillSeconds: 14, Sampled: true, Waiting: letter < "a", MayWait: letter == "z"},
					Frames:     []spec.StackFrame{{File: "job.py", Line: 1, Function: letter}},
				})
			}
			wantVerdict(t, Judge(snapshot, leastPatience), want.code, want.worldRank, want.evidence)
		})
	}
}

func TestEqualStacksAloneNameARankOnlyOnceTheAttemptHasEnded(t *testing.T) {
	var snapshot ranks.Snapshot
	for i, function := range []string{"a", "a", "b", "a"} {
		snapshot.Ranks = append(snapshot.Ranks, ranks.Rank{
			RankReport: wire.RankReport{WorldRank: i, StillSeconds: 1000, Sampled: true},
			Frames:     []spec.StackFrame{{File: "job.py", Line: 1, Function: function}},
		})
	}
	wantVerdict(t, Judge(snapshot, leastPatience), "", 0, "")
	snapshot.Final = true
	wantVerdict(t, Judge(snapshot, 0), hung, 2, "3 ranks waited in a")
}

func TestPatienceGrowsWithATypicalStep(t *testing.T) {
	for step, want := range map[float32]time.Duration{0.9: leastPatience, 10: 30 * time.Second, float32(math.NaN()): leastPatience} {
		snapshot := world("bbb")
		snapshot.Ranks[0].Pace = &wire.Pace{StepTime: 1000}
		snapshot.Ranks[1].Pace = &wire.Pace{StepTime: step}
		snapshot.Ranks[2].Pace = &wire.Pace{StepTime: step}
		if got := Patience(snapshot); got != want {
			t.Errorf("with steps of %v s, got %v, want %v", step, got, want)
		}
	}
}

func TestActivityIsEmptyForARankThatMoves(t *testing.T) {
	snapshot := world("mwbpsg")
	for i, want := range []string{"", "waiting", "busy", "spinning", "stopped", "gone"} {
		if got := Activity(&snapshot.Ranks[i]); got != want {
			t.Errorf("rank %d is %q, want %q", i, got, want)
		}
	}
}

func TestTheBuiltInRankThatIsFurthestBehindIsNamed(t *testing.T) {
	stands := map[rune]wire.Standstill{
		'w': {Calls: 5, Last: "all_reduce", Inside: true},
		'o': {Calls: 5, Last: "barrier", Inside: true},
		'l': {Calls: 4, Last: "broadcast", Inside: true},
		'b': {Calls: 4, Last: "broadcast"},
		'0': {},
	}
	for letters, want := range map[string]string{
		"wbw": "rank 1 stopped after collective 4 (broadcast), while 2 of 3 ranks wait in collective 5 (all_reduce)",
		"wb0": "rank 2 is frozen, while 1 of 3 ranks wait in collective 5 (all_reduce)",
		"lww": "rank 0 is in collective 4 (broadcast), while 2 of 3 ranks wait in collective 5 (all_reduce)",
		"wwo": "rank 2 is in collective 5 (barrier), while 2 of 3 ranks wait in collective 5 (all_reduce)",
		"www": "", "bbb": "", "wo": "", "llw": "", "w00": "",
	} {
		byRank := map[int]wire.Standstill{}
		for i, letter := range letters {
			byRank[i] = stands[letter]
		}
		if _, got := Laggard(byRank); got != want {
			t.Errorf("of %q, got %q, want %q", letters, got, want)
		}
	}
}

// FuzzJudge gives it reports that no probe would write.
func FuzzJudge(f *testing.F) {
	for _, letters := range []string{"wwb", "wow", "feg", "iib", "wlw"} {
		var summary wire.NodeSummary
		for _, r := range world(letters).Ranks {
			summary.Ranks = append(summary.Ranks, r.RankReport)
		}
		encoded, err := cbor.Marshal(summary)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var summary wire.NodeSummary
		if cbor.Unmarshal(encoded, &summary) != nil {
			return
		}
		snapshot := ranks.Join([]ranks.Node{{Summary: summary}})
		for _, snapshot.Final = range []bool{false, true} {
			if verdict := Judge(snapshot, 0); verdict != nil && len(verdict.Cause.Evidence) > 8<<10 {
				t.Errorf("the evidence has %d bytes", len(verdict.Cause.Evidence))
			}
		}
	})
}
