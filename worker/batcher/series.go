package batcher

import (
	"encoding/json"
	"maps"
	"slices"

	"ringside/formats/runlog"
	"ringside/spec"
	"ringside/wire"
)

// collector takes the points in one process's output. Where the process is itself a world
// rank they are all its own, and otherwise each belongs to the rank that its line states, if any.
func (b *Batcher) collector(processRank int) runlog.Emit {
	if b.points[processRank] == nil {
		b.points[processRank] = &runlog.Points{}
	}
	points := b.points[processRank]
	if b.spec.HasLauncher() && b.spec.Ranks() > 1 {
		return points.Add
	}
	return func(name string, _ int, point spec.Point) { points.Add(name, processRank, point) }
}

// runSeries is the batch's points for the run's own series. For each step it has the value of the lowest process.
func (b *Batcher) runSeries() []wire.SeriesPoints {
	byName := map[string][]spec.Point{}
	for _, process := range slices.Sorted(maps.Keys(b.points)) {
		for _, series := range b.points[process].Series {
			byName[series.Name] = append(byName[series.Name], series.Points...)
		}
	}
	return columns(byName)
}

// columns keeps the first point that was given for each step.
func columns(byName map[string][]spec.Point) []wire.SeriesPoints {
	var list []wire.SeriesPoints
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		series := wire.SeriesPoints{Name: name}
		for _, point := range runlog.FirstOfEachStep(byName[name]) {
			series.Steps = append(series.Steps, point.Step)
			series.Values = append(series.Values, float64(point.Value))
		}
		list = append(list, series)
	}
	return list
}

// rankValues is the script's points whose world rank is known.
func (b *Batcher) rankValues() ([]wire.RankValues, error) {
	byRank := map[int][]spec.Series{}
	for _, points := range b.points {
		for _, series := range points.ByRank {
			if series.Rank != nil {
				byRank[*series.Rank] = append(byRank[*series.Rank], spec.Series{Name: series.Name, Points: series.Points})
			}
		}
	}
	var list []wire.RankValues
	for _, rank := range slices.Sorted(maps.Keys(byRank)) {
		encoded, err := json.Marshal(byRank[rank])
		if err != nil {
			return nil, err
		}
		list = append(list, wire.RankValues{WorldRank: rank, Series: encoded})
	}
	return list, nil
}
