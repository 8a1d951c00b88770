// Package pace compares how ranks spend a step, and names the one that the others wait for.
package pace

import (
	"cmp"
	"math"
	"slices"
	"time"

	"ringside/spec"
	"ringside/verdict/ranks"
	"ringside/wire"
)

// oldestReport is the age beyond which a node's report says nothing about the present.
const oldestReport = 30 * time.Second

// Judge returns a straggler warning, an input-bound warning, or nil.
func Judge(snapshot ranks.Snapshot) *spec.Cause {
	all := judgeable(snapshot)
	starved := inputBound(all)
	found := findStraggler(all)
	// Where all ranks lack data, the one that lacks it most is no news.
	if found == nil || (starved != nil && found.sink == sinkData) {
		return starved
	}
	return found.cause()
}

// Times splits each rank's step, for people to see. A rank that has timed no step has zeros.
func Times(snapshot ranks.Snapshot) spec.RankTimes {
	times := spec.RankTimes{Ranks: make([]spec.RankTime, len(snapshot.Ranks))}
	var timed []*ranks.Rank
	for i := range snapshot.Ranks {
		rank := &snapshot.Ranks[i]
		times.Ranks[i] = spec.RankTime{WorldRank: rank.WorldRank, Node: rank.Node}
		if !isSound(rank.Pace) {
			continue
		}
		timed = append(timed, rank)
		times.Steps = max(times.Steps, rank.Pace.Steps)
		times.Ranks[i].WorkingSeconds = toMicroseconds(working(rank))
		times.Ranks[i].WaitingSeconds = toMicroseconds(waiting(rank))
		times.Ranks[i].DataSeconds = toMicroseconds(loading(rank))
	}
	SortByWork(times.Ranks)
	if len(timed) == 0 {
		return times
	}
	times.Typical = typicalSplit(timed)
	if found := findStraggler(judgeable(snapshot)); found != nil && len(found.slow) == 1 {
		times.Straggler = &spec.Straggler{WorldRank: found.slow[0].WorldRank, Ratio: found.work / found.usualWork}
	}
	return times
}

// SortByWork puts the rank that works longest first.
func SortByWork(times []spec.RankTime) {
	slices.SortFunc(times, func(a, b spec.RankTime) int {
		return cmp.Or(cmp.Compare(b.WorkingSeconds, a.WorkingSeconds), cmp.Compare(a.WorldRank, b.WorldRank))
	})
}

func typicalSplit(timed []*ranks.Rank) *spec.StepSplit {
	work := typicalOf(timed, working)
	data := typicalOf(timed, loading)
	return &spec.StepSplit{
		ComputeSeconds: toMicroseconds(work - data),
		DataSeconds:    toMicroseconds(data),
		WaitingSeconds: toMicroseconds(max(typicalOf(timed, stepping)-work, 0)),
	}
}

// judgeable has the ranks whose times are recent, and are of enough steps.
func judgeable(snapshot ranks.Snapshot) []*ranks.Rank {
	all := make([]*ranks.Rank, 0, len(snapshot.Ranks))
	for i := range snapshot.Ranks {
		rank := &snapshot.Ranks[i]
		if isSound(rank.Pace) && rank.Pace.Short != nil && (snapshot.Final || rank.Age < oldestReport) {
			all = append(all, rank)
		}
	}
	return all
}

// isSound reports whether there is a pace, and all its times can be times. It comes from the user's process.
func isSound(pace *wire.Pace) bool {
	if pace == nil || !areTimes(pace.StepTime, pace.CommWait, pace.DataWait, pace.Between, pace.RunDelay) {
		return false
	}
	if !isSpread(pace.Short) || !isSpread(pace.Medium) || !isSpread(pace.Long) {
		return false
	}
	if first := pace.First; first != nil && (!isSpread(&first.Work) || !areTimes(first.StepTime, first.DataWait, first.Between)) {
		return false
	}
	return pace.Steps > 0 && pace.StepTime > 0 && pace.DataPercent <= 100
}

func isSpread(s *wire.Spread) bool {
	return s == nil || (areTimes(s.Low, s.Median, s.High) && s.Low <= s.Median && s.Median <= s.High)
}

func areTimes(seconds ...float32) bool {
	const mostSeconds = 1e9
	for _, s := range seconds {
		isTime := s >= 0 && s < mostSeconds // A NaN fails both comparisons.
		if !isTime {
			return false
		}
	}
	return true
}

// These are a rank's latest medians, in seconds.
func stepping(r *ranks.Rank) float64 { return float64(r.Pace.StepTime) }
func waiting(r *ranks.Rank) float64  { return float64(r.Pace.CommWait) }
func working(r *ranks.Rank) float64  { return max(stepping(r)-waiting(r), 0) }
func loading(r *ranks.Rank) float64  { return min(float64(r.Pace.DataWait), working(r)) }
func between(r *ranks.Rank) float64  { return float64(r.Pace.Between) }
func delayed(r *ranks.Rank) float64  { return float64(r.Pace.RunDelay) }

func toMicroseconds(seconds float64) float64 { return math.Round(seconds*1e6) / 1e6 }
