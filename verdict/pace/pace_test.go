package pace_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/verdict/pace"
	"ringside/verdict/ranks"
	"ringside/wire"
)

// slowRanks is work of 100 ms, to which those ranks add extra.
func slowRanks(extra work, slow ...int) func(rank, step int) work {
	return func(rank, _ int) work {
		if !slices.Contains(slow, rank) {
			return work{compute: 0.1}
		}
		return work{0.1 + extra.compute, extra.data, extra.between, extra.delay}
	}
}

func expectNamed(t *testing.T, cause *spec.Cause, rank int, words string) {
	t.Helper()
	if cause == nil || cause.Code != spec.CauseStraggler || cause.WorldRank == nil || *cause.WorldRank != rank {
		t.Fatalf("got %+v, want rank %d named", cause, rank)
	}
	if !strings.Contains(cause.Evidence, words) {
		t.Errorf("got %q, want %q in it", cause.Evidence, words)
	}
}

func expectNone(t *testing.T, what string, snapshot ranks.Snapshot) {
	t.Helper()
	if cause := pace.Judge(snapshot); cause != nil {
		t.Fatalf("%s: got %+v, want no warning", what, cause)
	}
}

func TestAStragglerIsNamedWithItsCostAndWhereItsTimeGoes(t *testing.T) {
	judge := func(extra work, steps int) *spec.Cause {
		return pace.Judge((&job{size: 2, work: slowRanks(extra, 1)}).run(steps).snapshot())
	}
	expectNamed(t, judge(work{compute: 0.03}, 24), 1, "the others wait for rank 1, which works 130 ms a step where a typical rank works 100 ms, "+
		"over 24 steps. That costs the run about 22% of its time. The extra time goes to computing")
	expectNamed(t, judge(work{data: 0.03}, 24), 1, "goes to waiting for data")
	expectNamed(t, judge(work{between: 0.03}, 24), 1, "goes to computing")
	expectNamed(t, judge(work{delay: 0.03}, 500), 1, "goes to waiting for a free CPU")
	expectNamed(t, judge(work{compute: 0.17 * 0.1}, 80), 1, "works 117 ms")
}

func TestWhatIsNoStraggler(t *testing.T) {
	for what, j := range map[string]*job{
		"one rank":                   {size: 1, work: slowRanks(work{compute: 1}, 0)},
		"10% more":                   {size: 4, work: slowRanks(work{compute: 0.01}, 1)},
		"rank 0's logging":           {size: 2, work: slowRanks(work{between: 0.3}, 0)},
		"the last stage's logging":   {size: 4, stages: 2, work: slowRanks(work{between: 0.3}, 1)},
		"a longer stage":             {size: 4, stages: 2, work: slowRanks(work{compute: 0.1}, 1, 3)},
		"a longer stage, alone":      {size: 4, stages: 4, work: slowRanks(work{compute: 0.1}, 3)},
		"half a minute without CPU":  {size: 4, work: slowRanks(work{delay: 0.1}, 1)},
		"one rank of each node":      {size: 32, perNode: 8, work: slowRanks(work{data: 0.05}, 0, 8, 16, 24)},
		"two ranks of the only node": {size: 4, work: slowRanks(work{compute: 0.05}, 1, 2)},
		"4 ms more":                  {size: 2, work: func(rank, _ int) work { return work{compute: 0.004 * float64(rank+1)} }},
	} {
		for seconds := 0.0; seconds < 30; seconds += 20 * j.stepTimes[0] {
			expectNone(t, what, j.run(20).snapshot())
		}
	}
}

func TestRankZeroIsNamedForAllButItsLogging(t *testing.T) {
	j := &job{size: 4, work: slowRanks(work{compute: 0.03, between: 0.05}, 0)}
	expectNamed(t, pace.Judge(j.run(30).snapshot()), 0, "works 130 ms")
}

func TestRanksThatDoNotWaitForEachOtherAreNotCompared(t *testing.T) {
	snapshot := (&job{size: 2, work: slowRanks(work{compute: 0.1}, 1)}).run(30).snapshot()
	fast := snapshot.Ranks[0].Pace
	fast.StepTime -= fast.CommWait
	fast.CommWait = 0
	expectNone(t, "ranks apart", snapshot)
}

func TestAnOldReportNamesNobodyUntilTheEnd(t *testing.T) {
	snapshot := (&job{size: 3, work: slowRanks(work{compute: 0.1}, 1)}).run(30).snapshot()
	snapshot.Ranks[1].Age = time.Minute
	expectNone(t, "an old report", snapshot)
	snapshot.Final = true
	expectNamed(t, pace.Judge(snapshot), 1, "")
}

func TestSlowRanksOfOneNodeNameOnlyTheNode(t *testing.T) {
	j := &job{size: 16, perNode: 8, work: slowRanks(work{compute: 0.05}, 8, 9, 10, 11, 12, 13, 14, 15)}
	cause := pace.Judge(j.run(30).snapshot())
	if cause == nil || cause.Node != "node-1" || cause.WorldRank != nil || cause.Rank != nil || !strings.Contains(cause.Evidence, "8 ranks on node-1") {
		t.Errorf("got %+v, want node-1 and no rank", cause)
	}
}

func TestOneOfAFewSlowRanksInALargeRunIsNamed(t *testing.T) {
	j := &job{size: 256, perNode: 8, work: slowRanks(work{compute: 0.05}, 17, 90, 200)}
	expectNamed(t, pace.Judge(j.run(30).snapshot()), 17, "")
}

func TestAStageIsComparedWithItsPeersOrElseWithItsPast(t *testing.T) {
	stages := func(size int, slower func(rank int) float64) *job {
		return &job{size: size, stages: 4, work: func(rank, step int) work {
			seconds := []float64{0.1, 0.1, 0.14, 0.15}[rank%4]
			if step > 12 {
				seconds *= slower(rank)
			}
			return work{compute: seconds}
		}}
	}
	only := func(slow int) func(int) float64 {
		return func(rank int) float64 {
			if rank == slow {
				return 1.3
			}
			return 1
		}
	}
	expectNamed(t, pace.Judge(stages(8, only(6)).run(40).snapshot()), 6, "where a typical rank works 140 ms")
	expectNamed(t, pace.Judge(stages(4, only(2)).run(40).snapshot()), 2, "where at first it worked 140 ms")
	expectNone(t, "a stage with time to spare", stages(4, only(0)).run(40).snapshot())
	expectNone(t, "all stages slower", stages(4, func(int) float64 { return 1.5 }).run(60).snapshot())
}

func TestInputBoundNeedsAllRanksToWaitMostlyForData(t *testing.T) {
	judge := func(size int, data float64, slow ...int) *spec.Cause {
		j := &job{size: size, work: func(rank, step int) work {
			w := slowRanks(work{data: data}, slow...)(rank, step)
			w.data += 0.001
			return w
		}}
		return pace.Judge(j.run(30).snapshot())
	}
	oneLoadsForAll := pace.Judge((&job{size: 4, work: slowRanks(work{data: 0.3}, 0)}).run(30).snapshot())
	for _, cause := range []*spec.Cause{judge(1, 0.3, 0), judge(3, 0.3, 0, 1, 2), oneLoadsForAll} {
		if cause == nil || cause.Code != spec.CauseInputBound || cause.WorldRank != nil || !strings.Contains(cause.Evidence, "74% of its time") {
			t.Errorf("got %+v, want input-bound at 74%%", cause)
		}
	}
	if cause := judge(3, 0.08, 0, 1, 2); cause != nil {
		t.Errorf("with less time for data than for computing: got %+v, want no warning", cause)
	}
	inTurns := &job{size: 4, work: func(rank, step int) work {
		if rank == step%4 {
			return work{compute: 0.1, data: 0.4}
		}
		return work{compute: 0.1, data: 0.2}
	}}
	if cause := pace.Judge(inTurns.run(30).snapshot()); cause == nil || cause.Code != spec.CauseInputBound {
		t.Errorf("with batches that are late in turns: got %+v, want input-bound", cause)
	}
	expectNamed(t, judge(3, 0.3, 2), 2, "waiting for data")
}

// lagging has each rank's report up to 3 s old, as it is on the server.
func lagging(random *rand.Rand, j *job) ranks.Snapshot {
	return j.snapshotAt(func(int) int {
		return max(j.windowStart(len(j.history), 1, 3*random.Float64())+1, 1)
	})
}

func TestARankThatIs30PercentSlowerIsNamedInTime(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 1))
		size := 2 + random.IntN(7)
		slow := random.IntN(size)
		seconds := 0.08 + 0.65*random.Float64()
		onset := 1 + random.IntN(100)
		j := &job{size: size, work: func(rank, step int) work {
			if rank == slow && step >= onset {
				return work{compute: noisy(random, 1.3*seconds)}
			}
			return work{compute: noisy(random, seconds)}
		}}
		j.run(onset)
		var cause *spec.Cause
		for cause == nil && len(j.history) < onset+100 {
			cause = pace.Judge(lagging(random, j.run(int(1+1/seconds))))
		}
		if cause == nil || cause.WorldRank == nil || *cause.WorldRank != slow {
			t.Fatalf("seed %d: got %+v, want rank %d of %d named", seed, cause, slow, size)
		}
	}
}

func TestHealthyRunsGetNoWarning(t *testing.T) {
	seeds := uint64(36)
	if testenv.Full() {
		seeds = 2000
	}
	for seed := range seeds {
		random := rand.New(rand.NewPCG(seed, 2))
		seconds := 0.05 + random.Float64()/2
		// Batches are alike, spread evenly, or either short or long.
		length := []func() float64{
			func() float64 { return 1 },
			func() float64 { return 0.5 + random.Float64() },
			func() float64 { return float64(1 + random.IntN(2)) },
		}[seed%3]
		logEvery := 1 + random.IntN(10)
		j := &job{size: 2 + 2*random.IntN(2), stages: []int{0, 0, 2}[seed/3%3]}
		j.work = func(rank, step int) work {
			// All ranks' sequences grow longer and shorter together.
			w := work{compute: noisy(random, seconds*length()*float64(2+step/150%2)/2), delay: seconds * random.ExpFloat64() / 4}
			if rank == 0 && step%logEvery == 0 {
				w.between += seconds / 2
			}
			if step%25 == 0 {
				w.between += 10 * seconds
			}
			return w
		}
		for range 100 {
			if cause := pace.Judge(lagging(random, j.run(5))); cause != nil {
				t.Errorf("seed %d, step %d: got %+v, want no warning", seed, len(j.history), cause)
				break
			}
		}
	}
}

func TestTimesSplitEachRanksStep(t *testing.T) {
	snapshot := (&job{size: 4, work: slowRanks(work{data: 0.05}, 2)}).run(30).snapshot()
	snapshot.Ranks[0].Pace = nil
	times := pace.Times(snapshot)
	want := []spec.RankTime{
		{WorldRank: 2, Node: "node-0", WorkingSeconds: 0.15, WaitingSeconds: 0.004, DataSeconds: 0.05},
		{WorldRank: 1, Node: "node-0", WorkingSeconds: 0.1, WaitingSeconds: 0.054},
		{WorldRank: 3, Node: "node-0", WorkingSeconds: 0.1, WaitingSeconds: 0.054},
		{WorldRank: 0, Node: "node-0"},
	}
	if !slices.Equal(times.Ranks, want) {
		t.Errorf("got %v, want %v", times.Ranks, want)
	}
	if want := (spec.StepSplit{ComputeSeconds: 0.1, WaitingSeconds: 0.054}); *times.Typical != want {
		t.Errorf("got %v, want %v", *times.Typical, want)
	}
	if s := times.Straggler; s == nil || s.WorldRank != 2 || math.Abs(s.Ratio-1.5) > 1e-3 {
		t.Errorf("got %v, want rank 2 at 1.5", s)
	}
}

func TestNoReportMakesATimeThatIsNotFinite(t *testing.T) {
	odd := []float32{0, -1, 1e-40, 1e30, float32(math.NaN()), float32(math.Inf(1))}
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 3))
		snapshot := (&job{size: 2, stages: 1 + random.IntN(2), work: slowRanks(work{compute: 0.1}, 1)}).run(24).snapshot()
		for range 3 {
			p := snapshot.Ranks[random.IntN(2)].Pace
			fields := []*float32{&p.StepTime, &p.CommWait, &p.DataWait, &p.Between, &p.Short.Low, &p.Short.Median, &p.Short.High, &p.First.Work.Median, &p.First.StepTime}
			*fields[random.IntN(len(fields))] = odd[random.IntN(len(odd))]
		}
		if _, err := json.Marshal(pace.Times(snapshot)); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if cause := pace.Judge(snapshot); cause != nil && (strings.Contains(cause.Evidence, "NaN") || strings.Contains(cause.Evidence, "Inf")) {
			t.Fatalf("seed %d: got %q", seed, cause.Evidence)
		}
	}
}

func TestAPaceIsSmallAndSurvivesTheWire(t *testing.T) {
	sent := (&job{size: 1, stages: 1, work: func(int, int) work { return work{0.3, 0.1, 0.1, 0.1} }}).run(128).snapshot().Ranks[0].Pace
	packed, err := cbor.Marshal(sent)
	if err != nil || len(packed) > 140 {
		t.Errorf("got %d bytes and %v, want at most 140", len(packed), err)
	}
	var got wire.Pace
	if err := cbor.Unmarshal(packed, &got); err != nil || !reflect.DeepEqual(&got, sent) {
		t.Errorf("got %+v and %v, want %+v", got, err, sent)
	}
}

func BenchmarkJudge16384Ranks(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 4))
	j := &job{size: 16384, perNode: 8, work: func(int, int) work { return work{compute: noisy(random, 0.5)} }}
	// A healthy run costs most, since all three windows are compared.
	snapshot := j.run(128).snapshot()
	for b.Loop() {
		if cause := pace.Judge(snapshot); cause != nil {
			b.Fatal(cause)
		}
	}
}
