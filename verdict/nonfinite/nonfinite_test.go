package nonfinite

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"ringside/spec"
	"ringside/verdict/ranks"
	"ringside/wire"
)

const nobody = -1

// world has ranks that have checked step 7, and found in it what is given.
func world(size int, found map[int]wire.Nonfinite) ranks.Snapshot {
	var snapshot ranks.Snapshot
	for number := range size {
		rank := ranks.Rank{Node: fmt.Sprint("node-", number/8)}
		rank.RankReport = wire.RankReport{WorldRank: number, WorldSize: size, CheckedStep: 7, Process: new(number / 8)}
		if nonfinite, ok := found[number]; ok {
			if nonfinite.Step == 0 {
				nonfinite.Step = 7
			}
			rank.Nonfinite = &nonfinite
		}
		snapshot.Ranks = append(snapshot.Ranks, rank)
	}
	return snapshot
}

func named(cause *spec.Cause) int {
	if cause.WorldRank == nil {
		return nobody
	}
	return *cause.WorldRank
}

var (
	ownGradient = wire.Nonfinite{Own: true, Tensor: "up.weight", Tensors: 1}
	ownLoss     = wire.Nonfinite{Own: true, Place: wire.InLoss, Tensor: "head.bias", Tensors: 6}
	reduced     = wire.Nonfinite{Tensor: "up.weight", Tensors: 1}
	received    = wire.Nonfinite{Place: wire.InReceived, Tensor: "embed.weight", Tensors: 2}
)

func TestFiniteGradientsAreNoFault(t *testing.T) {
	snapshot := world(4, nil)
	snapshot.Final = true
	if cause := Judge(snapshot); cause != nil {
		t.Errorf("got %v, want no cause", cause)
	}
}

func TestCauseSaysWhereTheNaNArose(t *testing.T) {
	for name, c := range map[string]struct {
		size             int
		found            map[int]wire.Nonfinite
		rank             int
		tensor, evidence string
	}{
		"one gradient": {4, map[int]wire.Nonfinite{0: reduced, 2: ownGradient}, 2, "up.weight",
			"rank 2 had NaN or Inf in the gradient of up.weight, before the reduction; no other rank had one of its own"},
		"a single process": {1, map[int]wire.Nonfinite{0: ownGradient}, 0, "up.weight",
			"rank 0 had NaN or Inf in the gradient of up.weight"},
		"a loss, which reaches the tensor-parallel peer": {4, map[int]wire.Nonfinite{2: ownGradient, 3: ownLoss}, 3, "head.bias",
			"rank 3 had NaN or Inf in the loss, and then in the gradients of head.bias and 5 more; rank 2 had it only later in that step"},
		"both tensor-parallel peers": {4, map[int]wire.Nonfinite{2: ownLoss, 3: ownLoss}, nobody, "head.bias",
			"ranks 2-3 had NaN or Inf in the loss, and then in the gradients of head.bias and 5 more; no other rank had one of its own"},
		"every rank": {2, map[int]wire.Nonfinite{0: ownLoss, 1: ownLoss}, nobody, "head.bias",
			"all 2 ranks had NaN or Inf in the loss, and then in the gradients of head.bias and 5 more"},
		"an earlier pass": {2, map[int]wire.Nonfinite{0: {Own: true, Place: wire.InLoss, Pass: 1}, 1: ownGradient}, 1, "up.weight",
			"rank 1 had NaN or Inf in the gradient of up.weight, before the reduction; rank 0 had it only later in that step"},
		"an earlier step": {2, map[int]wire.Nonfinite{0: {Step: 8, Own: true, Place: wire.InLoss}, 1: ownGradient}, 1, "up.weight",
			"rank 1 had NaN or Inf in the gradient of up.weight, before the reduction; no other rank had one of its own"},
		"a pipeline stage": {3, map[int]wire.Nonfinite{0: received, 1: {Own: true, Place: wire.InOutput, Pass: 3}, 2: received}, 1, "",
			"rank 1 had NaN or Inf in a pipeline stage's output, and then in the gradients; no other rank had one of its own"},
		"only between stages": {2, map[int]wire.Nonfinite{0: received}, nobody, "embed.weight",
			"rank 0 had NaN or Inf in what another pipeline stage sent, and then in the gradients of embed.weight and 1 more"},
		"only one rank's shard": {4, map[int]wire.Nonfinite{1: reduced}, nobody, "up.weight",
			"rank 1 had NaN or Inf in the gradient of up.weight, after the reduction"},
		"loss scaling does not help": {1, map[int]wire.Nonfinite{0: {Own: true, Skipped: 50}}, 0, "",
			"rank 0 had NaN or Inf in the gradients; loss scaling had skipped 50 steps in a row"},
	} {
		t.Run(name, func(t *testing.T) {
			cause := Judge(world(c.size, c.found))
			if cause == nil {
				t.Fatal("got no cause")
			}
			if cause.Code != spec.CauseNonfiniteGradient || *cause.Step != 7 {
				t.Errorf("got %s at step %d, want nonfinite-gradient at step 7", cause.Code, *cause.Step)
			}
			if got := named(cause); got != c.rank {
				t.Errorf("named rank %d, want %d", got, c.rank)
			}
			if cause.Tensor != c.tensor {
				t.Errorf("named the tensor %q, want %q", cause.Tensor, c.tensor)
			}
			if want := "at step 7, " + c.evidence; cause.Evidence != want {
				t.Errorf("got the evidence\n%s\nwant\n%s", cause.Evidence, want)
			}
		})
	}
}

func TestVerdictWaitsForEveryRankButNotForEver(t *testing.T) {
	for name, c := range map[string]struct {
		change func(s *ranks.Snapshot)
		waits  bool
	}{
		"a rank is a step behind":  {func(*ranks.Snapshot) {}, true},
		"a rank is absent":         {func(s *ranks.Snapshot) { s.Ranks = s.Ranks[:3] }, true},
		"it has caught up":         {func(s *ranks.Snapshot) { s.Ranks[3].CheckedStep = 7 }, false},
		"it is gone":               {func(s *ranks.Snapshot) { s.Ranks[3].Liveness = wire.Gone }, false},
		"the attempt has ended":    {func(s *ranks.Snapshot) { s.Final = true }, false},
		"the NaN is old":           {func(s *ranks.Snapshot) { s.Ranks[1].Nonfinite.Seconds = 16 }, false},
		"the report of it is old":  {func(s *ranks.Snapshot) { s.Ranks[1].Age = 16 * time.Second }, false},
		"its probe stopped":        {func(s *ranks.Snapshot) { s.Ranks[1].StillSeconds = 16 }, false},
		"the NaN's age is not one": {func(s *ranks.Snapshot) { s.Ranks[1].Nonfinite.Seconds = float32(math.NaN()) }, false},
		"steps are long": {func(s *ranks.Snapshot) {
			s.Ranks[1].Nonfinite.Seconds = 60
			s.Ranks[1].Pace = &wire.Pace{StepTime: 30}
		}, true},
		"steps are endless": {func(s *ranks.Snapshot) {
			s.Ranks[1].Nonfinite.Seconds = 601
			s.Ranks[1].Pace = &wire.Pace{StepTime: float32(math.Inf(1))}
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			snapshot := world(4, map[int]wire.Nonfinite{1: ownGradient})
			snapshot.Ranks[3].CheckedStep = 6
			c.change(&snapshot)
			if cause := Judge(snapshot); (cause == nil) != c.waits {
				t.Errorf("got %v, want waiting to be %t", cause, c.waits)
			}
		})
	}
}

func TestMissingRankLeavesOnlyAWholeReplicaNamed(t *testing.T) {
	for _, c := range []struct {
		whole         bool
		present, want int
	}{{false, 3, nobody}, {true, 3, 0}, {true, 1, nobody}} {
		snapshot := world(4, map[int]wire.Nonfinite{0: {Own: true, Whole: c.whole}})
		snapshot.Ranks = snapshot.Ranks[:c.present]
		snapshot.Final = true
		cause := Judge(snapshot)
		if got := named(cause); got != c.want {
			t.Errorf("%+v: named rank %d", c, got)
		}
		if want := fmt.Sprintf("%d of 4 ranks did not report", 4-c.present); !strings.Contains(cause.Evidence, want) {
			t.Errorf("%+v: the evidence %q lacks %q", c, cause.Evidence, want)
		}
	}
}

// spread draws a NaN on one rank, and what each other rank sees of it.
func spread(t *rapid.T) (snapshot ranks.Snapshot, origin int) {
	size := rapid.IntRange(2, 24).Draw(t, "size")
	origin = rapid.IntRange(0, size-1).Draw(t, "origin")
	place := rapid.IntRange(0, len(placesInOrder)-1).Draw(t, "place")
	pass := rapid.IntRange(0, 3).Draw(t, "pass")
	seen := []wire.Nonfinite{reduced, received, {Step: 8, Own: true, Place: wire.InInput}, {Own: true, Place: wire.InInput, Pass: pass + 1}}
	for _, later := range placesInOrder[place+1:] {
		seen = append(seen, wire.Nonfinite{Own: true, Place: later, Pass: pass})
	}
	found := rapid.MapOf(rapid.IntRange(0, size-1), rapid.SampledFrom(seen)).Draw(t, "others")
	found[origin] = wire.Nonfinite{Own: true, Place: placesInOrder[place], Pass: pass, Tensor: "origin.weight"}
	return world(size, found), origin
}

func TestOriginIsNamedInWhateverOrderReportsArrive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		complete, origin := spread(t)
		snapshot := world(len(complete.Ranks), nil)
		for i := range snapshot.Ranks {
			snapshot.Ranks[i].CheckedStep = 6
		}
		var cause *spec.Cause
		for _, rank := range rapid.Permutation(complete.Ranks).Draw(t, "arrivals") {
			snapshot.Ranks[rank.WorldRank] = rank
			cause = Judge(snapshot)
			if cause != nil {
				break
			}
		}
		if cause == nil {
			t.Fatal("got no cause")
		}
		if named(cause) != origin || *cause.Step != 7 || cause.Tensor != "origin.weight" {
			t.Fatalf("got rank %d, step %d and %q, want rank %d, step 7 and origin.weight", named(cause), *cause.Step, cause.Tensor, origin)
		}
	})
}

func TestNoRankIsNamedWhenTheOriginNeverReports(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		snapshot, origin := spread(t)
		snapshot.Ranks = append(snapshot.Ranks[:origin], snapshot.Ranks[origin+1:]...)
		snapshot.Final = true
		if cause := Judge(snapshot); cause != nil && named(cause) != nobody {
			t.Fatalf("named rank %d for rank %d's NaN: %v", named(cause), origin, cause)
		}
	})
}

func TestAnyReportsGiveAShortCause(t *testing.T) {
	names := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"\xff", strings.Repeat("é", 5000) + "x"}))
	rapid.Check(t, func(t *rapid.T) {
		found := rapid.MapOfN(rapid.IntRange(0, 39), rapid.Make[wire.Nonfinite](), 1, 40).Draw(t, "found")
		snapshot := world(40, found)
		snapshot.Final = true
		for _, rank := range snapshot.Ranks {
			if rank.Nonfinite != nil {
				rank.Nonfinite.Step %= 2
				rank.Nonfinite.Tensor = names.Draw(t, "name")
			}
		}
		cause := Judge(snapshot)
		if len(cause.Evidence) > 1000 || !utf8.ValidString(cause.Evidence) {
			t.Fatalf("got the evidence %q, want at most 1000 bytes of text", cause.Evidence)
		}
	})
}

// largest has 16,384 ranks, of which every other one got a NaN from rank 9,001.
func largest() ranks.Snapshot {
	found := map[int]wire.Nonfinite{9001: ownLoss}
	for rank := 0; rank < 16384; rank += 2 {
		found[rank] = ownGradient
	}
	return world(16384, found)
}

func TestOneOf16384RanksIsNamed(t *testing.T) {
	cause := Judge(largest())
	if named(cause) != 9001 || *cause.Rank != 1125 || cause.Node != "node-1125" {
		t.Errorf("got rank %d, process %d and %s, want 9001, 1125 and node-1125", named(cause), *cause.Rank, cause.Node)
	}
	if want := "ranks 0, 2, 4, 6, 8, 10, 12, 14 and 8184 more had it only later"; !strings.Contains(cause.Evidence, want) {
		t.Errorf("the evidence %q lacks %q", cause.Evidence, want)
	}
}

func BenchmarkJudge16384Ranks(b *testing.B) {
	snapshot := largest()
	for b.Loop() {
		_ = Judge(snapshot)
	}
}
