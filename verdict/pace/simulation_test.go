package pace_test

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"ringside/verdict/ranks"
	"ringside/wire"
)

// work is one rank's own part of a step, in seconds.
type work struct{ compute, data, between, delay float64 }

func (w work) total() float64 { return w.compute + w.data + w.between + w.delay }

// job simulates ranks that wait for the slowest in each step, and reports on them as their probes do.
type job struct {
	size, perNode int
	// stages makes it a pipeline, in which rank r is stage r % stages.
	stages int
	work   func(rank, step int) work

	stepTimes []float64
	history   [][]work
}

const networkSeconds = 0.004

func (j *job) run(steps int) *job {
	for range steps {
		all := make([]work, j.size)
		longest := 0.0
		for rank := range all {
			all[rank] = j.work(rank, len(j.history)+1)
			longest = max(longest, all[rank].total())
		}
		j.history = append(j.history, all)
		j.stepTimes = append(j.stepTimes, longest+networkSeconds)
	}
	return j
}

func (j *job) snapshot() ranks.Snapshot {
	return j.snapshotAt(func(int) int { return len(j.history) })
}

// snapshotAt has each rank's report from the step that stepOf gives.
func (j *job) snapshotAt(stepOf func(rank int) int) ranks.Snapshot {
	var snapshot ranks.Snapshot
	for rank := range j.size {
		report := wire.RankReport{WorldRank: rank, WorldSize: j.size, Step: int64(stepOf(rank)), Process: new(rank), Pace: j.pace(rank, stepOf(rank))}
		node := 0
		if j.perNode > 0 {
			node = rank / j.perNode
		}
		snapshot.Ranks = append(snapshot.Ranks, ranks.Rank{RankReport: report, Node: fmt.Sprintf("node-%d", node)})
	}
	return snapshot
}

func (j *job) pace(rank, end int) *wire.Pace {
	sorted := func(from, to int, value func(w work, stepTime float64) float64) []float64 {
		values := make([]float64, 0, to-from)
		for step := from; step < to; step++ {
			values = append(values, value(j.history[step][rank], j.stepTimes[step]))
		}
		slices.Sort(values)
		return values
	}
	median := func(from, to int, value func(work, float64) float64) float32 {
		return float32(sorted(from, to, value)[(to-from)/2])
	}
	spread := func(from, to, oneIn int, value func(work, float64) float64) *wire.Spread {
		if from < 0 {
			return nil
		}
		values := sorted(from, to, value)
		n := len(values)
		return &wire.Spread{Steps: n, Low: float32(values[n/oneIn]), Median: float32(values[n/2]), High: float32(values[n-1-n/oneIn])}
	}
	stepTime := func(_ work, seconds float64) float64 { return seconds }
	data := func(w work, _ float64) float64 { return w.data }
	between := func(w work, _ float64) float64 { return w.between }
	own := func(w work, _ float64) float64 { return w.total() - w.delay }

	short := j.windowStart(end, 24, 3)
	from := max(short, 0)
	pace := &wire.Pace{
		Steps:    end - from,
		StepTime: median(from, end, stepTime),
		CommWait: median(from, end, func(w work, seconds float64) float64 { return seconds - w.total() }),
		DataWait: median(from, end, data),
		Between:  median(from, end, between),
		RunDelay: median(from, end, func(w work, _ float64) float64 { return w.delay }),
		Short:    spread(short, end, 12, own),
		Medium:   spread(j.windowStart(end, 64, 8), end, 4, own),
		Long:     spread(j.windowStart(end, 128, 60), end, 4, func(w work, _ float64) float64 { return w.total() }),
	}
	if short < 0 {
		return pace
	}
	pace.DataPercent = uint8(100 * pace.DataWait / pace.StepTime)
	if j.stages > 0 {
		pace.Role = fmt.Sprint(rank % j.stages)
		pace.First = &wire.FirstSteps{Work: *spread(0, 12, 6, own), StepTime: median(0, 12, stepTime), DataWait: median(0, 12, data), Between: median(0, 12, between)}
	}
	return pace
}

// windowStart is -1 for a window that is not yet full.
func (j *job) windowStart(end, steps int, seconds float64) int {
	for start := end - 1; start >= 0; start-- {
		seconds -= j.stepTimes[start]
		if end-start >= steps && seconds <= 0 {
			return start
		}
	}
	return -1
}

// noisy is seconds with 2% of jitter, and now and then a hiccup that doubles it.
func noisy(random *rand.Rand, seconds float64) float64 {
	if random.IntN(50) == 0 {
		seconds *= 2
	}
	return seconds * (1 + 0.02*random.NormFloat64())
}
